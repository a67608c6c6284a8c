#pragma once

#include <fmt/format.h>

#include <exception>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace circlet {

/// The base of all failures. It gains context on its way out: "file: node: cause".
class Error : public std::exception {
 public:
  explicit Error(std::string message) : message_(std::move(message)) {}
  const char* what() const noexcept override { return message_.c_str(); }
  void add_context(std::string_view context) { message_ = fmt::format("{}: {}", context, message_); }
  void add_details(std::string_view lines) { message_ += fmt::format("\n{}", lines); }

 private:
  std::string message_;
};

/// A file, a model or a tensor is wrong, or a file cannot be read or written.
class InvalidInput : public Error {
 public:
  using Error::Error;
};

/// The input is valid but beyond what Circlet can express. A rule that throws it has declined.
class Unsupported : public Error {
 public:
  using Error::Error;
};

/// The options are malformed or contradict each other.
class UsageError : public Error {
 public:
  using Error::Error;
};

class OutOfMemory : public Error {
 public:
  OutOfMemory() : Error("there is not enough memory") {}
};

/// A bug in Circlet. Nothing catches it to carry on.
class InternalError : public Error {
 public:
  explicit InternalError(const std::string& message) : Error("internal error: " + message) {}
};

template <class Kind = InvalidInput, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Kind(fmt::vformat(message, fmt::make_format_args(args...)));
}

template <class Kind = InvalidInput, class... Args>
void require(bool condition, fmt::format_string<Args...> message, Args&&... args) {
  if (!condition) throw Kind(fmt::vformat(message, fmt::make_format_args(args...)));
}

/// Rethrows the current exception as an Error: one of the standard library is OutOfMemory or an InternalError.
[[noreturn]] void rethrow_as_error();
/// The same, with a prefix.
[[noreturn]] void rethrow_in_context(std::string_view context);

/// Runs `work` and prefixes any failure with `context`: a string, or a function that makes one.
template <class Context, class Work>
decltype(auto) in_context(const Context& context, Work&& work) {
  try {
    return std::forward<Work>(work)();
  } catch (const std::exception&) {
    if constexpr (std::is_invocable_v<Context>) {
      rethrow_in_context(context());
    } else {
      rethrow_in_context(context);
    }
  }
}

/// Runs `work`, and returns the message if it rejects its input as invalid or unsupported. Other errors pass.
template <class Work>
std::optional<std::string> try_input(Work&& work) {
  try {
    std::forward<Work>(work)();
    return std::nullopt;
  } catch (const InvalidInput& error) {
    return error.what();
  } catch (const Unsupported& error) {
    return error.what();
  }
}

/// Text from a model in double quotes, with control characters escaped so that a terminal shows it as text.
std::string quote(std::string_view text);

/// Base of the fmt::formatter of each type that has a `to_string`.
struct FormatsAsText : fmt::formatter<fmt::string_view> {
  template <class T>
  auto format(const T& value, fmt::format_context& context) const {
    return fmt::formatter<fmt::string_view>::format(to_string(value), context);
  }
};

}  // namespace circlet
