#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace circlet {

/// Without white space at either end.
std::string_view trimmed(std::string_view text);

bool equal_in_any_case(std::string_view a, std::string_view b);

/// The trimmed items between the commas that are outside `open` and `close`. Blank text has none.
std::vector<std::string_view> split_list(std::string_view text, char open = '[', char close = ']');

/// ": did you mean NAME?" with `prefix` before the one of `names` that `given` is likely a typo of. Otherwise empty.
std::string did_you_mean(std::string_view given, const std::vector<std::string_view>& names,
                         std::string_view prefix = "");

std::string lowercase(std::string_view text);

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// One argument of a command that the user is to copy, in quotes unless a shell reads it as it is.
std::string shell_word(std::string_view text);

}  // namespace circlet
