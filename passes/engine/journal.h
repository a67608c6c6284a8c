#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace circlet {

/// One thing that the passes did or left, for `--explain` and the closing table.
struct Note {
  enum class Topic : uint8_t { Norm, Declined, Transpose };
  Topic topic;
  Origins origins;
  std::string text;
};

using Journal = std::vector<Note>;

}  // namespace circlet
