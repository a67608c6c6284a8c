#pragma once

#include <fmt/format.h>

#include <exception>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace circlet {

/// Every failure that a user can cause. It gains context on its way out: "file: node: cause".
class Error : public std::exception {
 public:
  explicit Error(std::string message) : message_(std::move(message)) {}
  const char* what() const noexcept override { return message_.c_str(); }
  void add_context(std::string_view context) { message_ = fmt::format("{}: {}", context, message_); }

 private:
  std::string message_;
};

/// The input is valid but beyond what Circlet can express. A rule that throws it has declined.
class Unsupported : public Error {
 public:
  using Error::Error;
};

template <class Kind = Error, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Kind(fmt::vformat(message, fmt::make_format_args(args...)));
}

template <class Kind = Error, class... Args>
void require(bool condition, fmt::format_string<Args...> message, Args&&... args) {
  if (!condition) throw Kind(fmt::vformat(message, fmt::make_format_args(args...)));
}

/// Throws the current exception on with a prefix. A lack of memory or a broken promise of ours becomes an Error.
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
