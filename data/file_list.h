#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace circlet {

struct ListLine {
  int64_t number;
  std::vector<std::string> files;
};

/// The lines that name files, which white space separates. A relative path starts at the working folder, as in ONE, or
/// else at `folder`. Throws if there is no such line.
std::vector<ListLine> parse_file_list(std::string_view text, const std::filesystem::path& folder);

}  // namespace circlet
