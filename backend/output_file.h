#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

namespace circlet {

/// A file that appears whole or not at all: it grows under a temporary name, which `commit` renames and which
/// an error or a fatal signal removes. A symbolic link is followed; a device or a pipe is written directly.
/// A thread may hold one at a time. Errors are the bare cause: the caller adds the file's name.
class OutputFile {
 public:
  explicit OutputFile(const std::string& path);
  ~OutputFile();

  void write(std::span<const std::byte> bytes);
  /// Writes zeros until the file is that long.
  void pad_to(uint64_t size);
  void commit();

 private:
  class Temporary;
  struct Close {
    void operator()(std::FILE* stream) const { std::fclose(stream); }
  };

  std::filesystem::path target_;
  std::unique_ptr<Temporary> temporary_;
  std::unique_ptr<std::FILE, Close> stream_;
  uint64_t size_ = 0;
};

/// Whether two paths lead to one file, or will once it is written.
bool is_same_file(const std::string& a, const std::string& b);

}  // namespace circlet
