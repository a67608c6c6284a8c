#pragma once

// The sentences of remarks and errors, in which each name from a model has gone through `quote`.

#include <string>
#include <string_view>

#include "report/html/html.h"

namespace circlet {

/// With its names set as code.
Html prose(std::string_view sentence);
/// A paragraph of prose for each line.
Html paragraphs(const std::string& text);
/// Without what differs between two layers of one kind: its names, and the shapes and scales of its types.
std::string gist_of(std::string_view sentence);

}  // namespace circlet
