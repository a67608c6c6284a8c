#pragma once

#include <charconv>
#include <string>
#include <string_view>
#include <vector>

#include "support/error.h"

namespace circlet {

/// Reads one line of the text IR from left to right. A token is a word, a quoted name, or any other character.
class Lexer {
 public:
  explicit Lexer(std::string_view line) : rest_(line) { skip_blanks(); }

  /// Empty at the end of the line.
  std::string_view peek() const;
  std::string_view peek_second() const;
  std::string_view take();
  bool skip(std::string_view token);
  void expect(std::string_view token);
  /// A word, or what a quoted name stands for.
  std::string name();
  /// The text between commas, up to the bracket `close`. Commas inside parentheses do not count.
  std::vector<std::string_view> list(std::string_view open, char close);

 private:
  void skip_blanks();

  std::string_view rest_;
};

inline bool is_integer_text(std::string_view text) { return text.find_first_not_of("-0123456789") == text.npos; }

/// Throws unless all of `text` is a number that T holds.
template <class T>
T parse_number(std::string_view text) {
  T number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  require(error == std::errc() && end == text.data() + text.size(), "{} is not a valid number here", quote(text));
  return number;
}

template <class T>
std::vector<T> parse_numbers(const std::vector<std::string_view>& texts) {
  std::vector<T> numbers;
  for (const std::string_view text : texts) numbers.push_back(parse_number<T>(text));
  return numbers;
}

}  // namespace circlet
