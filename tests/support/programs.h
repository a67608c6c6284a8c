#pragma once

// For tests that work with files, and that run our programs as a user does.

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "data/npy.h"
#include "support/output_file.h"

namespace circlet {

/// A new folder, which is removed with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::string& path() const { return path_; }
  /// The path of an entry.
  std::string operator/(std::string_view name) const;
  /// Makes a file and returns its path.
  std::string write(std::string_view name, std::string_view bytes) const;
  /// The names of its entries, sorted.
  std::vector<std::string> entries() const;

 private:
  std::string path_;
};

/// The bytes alone, as ONE's tools exchange tensors.
inline void write_raw(const Tensor& tensor, const std::string& path) { write_file(path, {tensor.bytes()}); }

std::string file_bytes(const std::string& path);

struct ProgramResult {
  /// The exit status, or 128 plus the signal that ended it.
  int status;
  std::string out;
  std::string err;
};

/// Standard error goes to the result, or into a pipe that nobody reads.
enum class Errors : uint8_t { Kept, Unread };

/// Runs one of the programs that lie beside the test binary.
ProgramResult run_program(const std::string& name, const std::vector<std::string>& arguments,
                          Errors errors = Errors::Kept);

/// The message of the Error that `work` throws, or "no error".
std::string error_of(const std::function<void()>& work);

}  // namespace circlet
