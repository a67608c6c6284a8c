#include "support/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>

#include "support/error.h"

namespace circlet {
namespace {

/// How many letters must be added, dropped or changed to make one word of the other, in any case.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t changed =
          diagonal + (std::tolower(letter) == std::tolower(static_cast<unsigned char>(b[i - 1])) ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({changed, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::string lowercase(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return lower;
}

bool equal_in_any_case(std::string_view a, std::string_view b) { return lowercase(a) == lowercase(b); }

std::string shell_word(std::string_view text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-=,./:").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  const std::string quoted = quote(text);
  const std::string_view escaped = std::string_view(quoted).substr(1, quoted.size() - 2);
  // Within $'...', a shell reads the escapes that quote() writes.
  const bool has_escapes = escaped != text;
  std::string word = has_escapes ? "$'" : "'";
  for (const char c : escaped) word += c != '\'' ? std::string(1, c) : has_escapes ? "\\'" : "'\\''";
  return word + "'";
}

std::vector<std::string_view> split_list(std::string_view text, char open, char close) {
  std::vector<std::string_view> items;
  if (trimmed(text).empty()) return items;
  for (size_t start = 0, at = 0, depth = 0; at <= text.size(); ++at) {
    if (at == text.size() || (text[at] == ',' && depth == 0)) {
      items.push_back(trimmed(text.substr(start, at - start)));
      start = at + 1;
    } else if (text[at] == open) {
      ++depth;
    } else if (text[at] == close && depth > 0) {
      --depth;
    }
  }
  return items;
}

std::string did_you_mean(std::string_view given, const std::vector<std::string_view>& names, std::string_view prefix) {
  std::string advice;
  size_t min_distance = 2 + given.size() / 4;
  for (const std::string_view name : names) {
    const size_t distance =
        std::min(edit_distance(given, name), given.size() > 3 && name.starts_with(given) ? 2 : name.npos);
    if (distance >= min_distance) continue;
    min_distance = distance;
    advice = fmt::format(": did you mean {}{}?", prefix, name);
  }
  return advice;
}

}  // namespace circlet
