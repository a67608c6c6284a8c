#include "ir/text/lexer.h"

#include <algorithm>
#include <cctype>
#include <iomanip>
#include <sstream>

#include "support/text.h"

namespace circlet {

void Lexer::skip_blanks() {
  rest_ = trimmed(rest_);
  if (rest_.starts_with("//")) rest_ = {};
}

std::string_view Lexer::peek() const {
  const auto is_word = [](unsigned char c) { return std::isalnum(c) || c == '_' || c == '.' || c == '+' || c == '-'; };
  if (!rest_.starts_with('"')) {
    return rest_.substr(0, std::max<size_t>(std::ranges::find_if_not(rest_, is_word) - rest_.begin(), 1));
  }
  size_t end = 1;
  while (end < rest_.size() && rest_[end] != '"') end += rest_[end] == '\\' ? 2 : 1;
  require(end < rest_.size(), "a closing quotation mark is missing");
  return rest_.substr(0, end + 1);
}

std::string_view Lexer::peek_second() const { return Lexer(rest_.substr(peek().size())).peek(); }

std::string_view Lexer::take() {
  const std::string_view token = peek();
  require(!token.empty(), "the line ends early");
  rest_.remove_prefix(token.size());
  skip_blanks();
  return token;
}

bool Lexer::skip(std::string_view token) { return peek() == token && !take().empty(); }

void Lexer::expect(std::string_view token) {
  if (!skip(token)) fail("expected {} before {}", quote(token), rest_.empty() ? "the end of the line" : quote(peek()));
}

std::string Lexer::name() {
  std::string name;
  std::istringstream(std::string(take())) >> std::quoted(name);
  return name;
}

std::vector<std::string_view> Lexer::list(std::string_view open, char close) {
  expect(open);
  const size_t end = rest_.find(close);
  require(end != rest_.npos, "a closing {} is missing", close);
  std::vector<std::string_view> items = split_list(rest_.substr(0, end), '(', ')');
  *this = Lexer(rest_.substr(end + 1));
  return items;
}

}  // namespace circlet
