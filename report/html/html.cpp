#include "report/html/html.h"

#include "support/error.h"

namespace circlet {

std::string Html::escaped(std::string_view text) {
  constexpr size_t longest_text = 1000;
  const std::string quoted = quote(shortened(text, longest_text));
  std::string result;
  for (size_t i = 1; i + 1 < quoted.size(); ++i) {
    // On a page, quotes and backslashes need no backslash.
    if (quoted[i] == '\\' && (quoted[i + 1] == '"' || quoted[i + 1] == '\\')) ++i;
    switch (quoted[i]) {
      case '&': result += "&amp;"; break;
      case '<': result += "&lt;"; break;
      case '>': result += "&gt;"; break;
      case '"': result += "&quot;"; break;
      case '\'': result += "&#39;"; break;
      default: result += quoted[i];
    }
  }
  return result;
}

std::string shortened(std::string_view text, size_t max_bytes) {
  if (text.size() <= max_bytes) return std::string(text);
  const auto start_of_character = [&](size_t at) {
    for (int steps = 0; steps < 3 && at > 0 && (text[at] & 0xC0) == 0x80; ++steps) --at;
    return at;
  };
  return fmt::format("{}…{}", text.substr(0, start_of_character(max_bytes / 2)),
                     text.substr(start_of_character(text.size() - max_bytes / 2)));
}

}  // namespace circlet
