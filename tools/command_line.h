#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/error.h"

namespace circlet {

/// A program's arguments. It keeps CLI11, which is slow to compile, in one file.
class CommandLine {
 public:
  /// Whether `--help` shows an option, or only `--help-all`.
  enum class Shown : uint8_t { Always, OnRequest };

  CommandLine(std::string program, std::string description);
  ~CommandLine();
  CommandLine(const CommandLine&) = delete;
  CommandLine& operator=(const CommandLine&) = delete;

  void argument(const std::string& name, std::string& value, const std::string& help, bool required = true);
  void flag(const std::string& name, bool& value, const std::string& help, Shown shown = Shown::Always);
  void flag(const std::string& name, std::function<void()> action, const std::string& help, Shown shown);
  /// A flag that stands alone, which gives an empty list, or has a list of names: `--flag=a,b`.
  void flag(const std::string& name, std::optional<std::vector<std::string>>& names, const std::string& help);
  /// For T of std::string, int64_t and double. The value that it holds is the default.
  template <class T>
  void option(const std::string& name, T& value, const std::string& help, Shown shown = Shown::Always);
  /// An option that may be given several times, each time with one value.
  void repeatable(const std::string& name, std::vector<std::string>& values, const std::string& help);

  /// For the library, which has names and values in place of arguments. Both throw UsageError.
  /// As if the flag had been given alone, or not at all.
  void set(const std::string& name, bool is_given);
  /// As if it had been given as `--name=value`.
  void set(const std::string& name, const std::string& value);

  /// Parses and calls `work`. Returns its result, `failure` after an Error, and 255 for bad arguments.
  int run(int argc, const char* const* argv, const std::function<int()>& work, int failure = 1);

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
};

/// Arguments that parse but make no sense together: exit 255.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// Runs `validate`, and makes a UsageError of its Error.
void as_usage(const std::function<void()>& validate);

}  // namespace circlet
