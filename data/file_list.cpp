#include "data/file_list.h"

#include <algorithm>
#include <iomanip>
#include <sstream>

#include "support/error.h"
#include "support/text.h"

namespace circlet {

std::vector<ListLine> parse_file_list(std::string_view text, const std::filesystem::path& folder) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  require(text.find('\0') == text.npos, "it is no list of files in UTF-8");
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  const auto exists = [](const std::filesystem::path& path) {
    std::error_code error;
    return std::filesystem::exists(path, error);
  };
  const auto located = [&](const std::string& path) {
    return !exists(path) && exists(folder / path) ? (folder / path).string() : path;
  };

  std::vector<ListLine> lines;
  std::string with_newlines(text);
  if (text.find('\n') == text.npos) std::ranges::replace(with_newlines, '\r', '\n');
  std::istringstream stream(with_newlines);
  int64_t number = 1;
  for (std::string raw; std::getline(stream, raw); ++number) {
    const std::string line(trimmed(raw));
    if (line.empty() || line.starts_with('#')) continue;
    std::vector<std::string>& files = lines.emplace_back(ListLine{number, {}}).files;
    // A line may also be a single path with spaces in it.
    std::istringstream words(exists(located(line)) ? '"' + line + '"' : line);
    for (std::string path; words >> std::quoted(path, '"', '\0');) files.push_back(located(path));
  }
  require(!lines.empty(), "it lists no file");
  return lines;
}

}  // namespace circlet
