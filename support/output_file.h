#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "support/host.h"

namespace circlet {

/// A file that appears whole or not at all: it grows under a temporary name, which `commit` renames and an error
/// removes. A symbolic link is followed, and a device or a pipe is written directly.
/// Errors do not name the file: the caller adds that as context.
class OutputFile {
 public:
  OutputFile(const std::string& path, const Host& host);
  ~OutputFile();

  /// A hint, which saves the file system from allocating block by block.
  void reserve(uint64_t size);
  void write(std::span<const std::byte> bytes);
  /// Writes zeros until the file is that long.
  void pad_to(uint64_t size);
  /// After this, `commit` has only to rename.
  void flush();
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

/// Writes the parts one after the other, as an OutputFile. Errors name the file.
void write_file(const std::string& path, std::initializer_list<std::span<const std::byte>> parts,
                const Host& host = {});
void write_file(const std::string& path, std::string_view text, const Host& host = {});

/// The same host, but writing over a file that was read through it is an error.
Host protecting_inputs(const Host& host);

/// Whether two paths lead to one file, or will once it is written.
bool is_same_file(const std::string& a, const std::string& b);

}  // namespace circlet
