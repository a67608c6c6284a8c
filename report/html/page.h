#pragma once

// What all reports share: the frame of the page, and the parts that keep a long one short.

#include <string>
#include <vector>

#include "report/html/html.h"

namespace circlet {

struct Section {
  std::string title;
  Html body;
  /// Of the things that it lists, if it is a list.
  int64_t count = -1;
};

/// A whole document, which loads nothing and runs no script. `lead` stands above the sections.
Html page(std::string_view tool, const std::string& title, const Html& lead, const std::vector<Section>& sections);

/// Closed until the reader opens it.
Html folded(const Html& summary, const Html& body);
/// The first `max_count` items, and the others folded.
Html first_of(const std::vector<Html>& items, size_t max_count);
/// It scrolls by itself in a narrow window.
Html table(const Html& head, const Html& rows);
/// Each name as code.
Html name_list(const std::vector<std::string>& names);
/// A file without its folder.
std::string file_title(const std::string& path);

}  // namespace circlet
