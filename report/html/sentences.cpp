#include "report/html/sentences.h"

#include <cctype>
#include <sstream>
#include <vector>

namespace circlet {
namespace {

struct Phrase {
  std::string_view words;
  /// What follows the words between quotes, if anything does.
  std::string_view name;
};

std::vector<Phrase> cut_at_names(std::string_view sentence) {
  std::vector<Phrase> phrases;
  for (size_t open = 0; (open = sentence.find('"')) != sentence.npos;) {
    size_t close = open + 1;
    while (close < sentence.size() && sentence[close] != '"') close += sentence[close] == '\\' ? 2 : 1;
    if (close >= sentence.size()) break;
    phrases.push_back({sentence.substr(0, open), sentence.substr(open + 1, close - open - 1)});
    sentence.remove_prefix(close + 1);
  }
  phrases.push_back({sentence, {}});
  return phrases;
}

}  // namespace

Html prose(std::string_view sentence) {
  Html result;
  for (const auto& [words, name] : cut_at_names(sentence)) {
    result.add("{}", words);
    if (!name.empty()) result.add(R"(<code class="name">{}</code>)", name);
  }
  return result;
}

Html paragraphs(const std::string& text) {
  Html result;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) result.add("<p>{}</p>\n", prose(line));
  return result;
}

std::string gist_of(std::string_view sentence) {
  std::string gist;
  char awaited = 0;
  for (const auto& [words, name] : cut_at_names(sentence)) {
    for (size_t i = 0; i < words.size(); ++i) {
      const char previous = i == 0 ? ' ' : words[i - 1];
      if (words[i] == '[' && std::isalnum(static_cast<unsigned char>(previous))) awaited = ']';
      if (words[i] == '<' && previous == ']') awaited = '>';
      if (awaited == 0) gist += words[i];
      if (words[i] == awaited) awaited = 0;
    }
  }
  return gist;
}

}  // namespace circlet
