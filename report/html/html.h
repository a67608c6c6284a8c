#pragma once

// Markup that cannot be forged: its tags come from string literals alone, and all else is escaped on the way in.

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <type_traits>

namespace circlet {

class Html {
 public:
  /// Text of our source code, which is all that is taken for markup. It puts each attribute's value in double quotes.
  class Literal {
   public:
    consteval Literal(const char* text) : text_(text) {}  // NOLINT(google-explicit-constructor)
    std::string_view text() const { return text_; }

   private:
    std::string_view text_;
  };

  Html() = default;
  /// As `fmt::format`. An argument that is neither Html nor a number shows as text, whatever bytes it holds.
  template <class... Args>
  explicit Html(Literal pattern, const Args&... args)
      : markup_(sizeof...(args) == 0 ? std::string(pattern.text())
                                     : fmt::format(fmt::runtime(pattern.text()), made_safe(args)...)) {}

  template <class... Args>
  void add(Literal pattern, const Args&... args) {
    *this += Html(pattern, args...);
  }
  void operator+=(const Html& other) { markup_ += other.markup_; }
  bool empty() const { return markup_.empty(); }
  const std::string& markup() const { return markup_; }

 private:
  /// Invalid and unprintable characters are escaped as by `quote`, and a very long text loses its middle.
  static std::string escaped(std::string_view text);

  template <class T>
  static auto made_safe(const T& value) {
    if constexpr (std::is_same_v<T, Html>) {
      return std::string_view(value.markup_);
    } else if constexpr (std::is_arithmetic_v<T> && sizeof(T) > sizeof(char)) {
      return value;
    } else {
      return escaped(fmt::format("{}", value));
    }
  }

  std::string markup_;
};

/// At most about `max_bytes` bytes of `text`, from both its ends.
std::string shortened(std::string_view text, size_t max_bytes);

}  // namespace circlet
