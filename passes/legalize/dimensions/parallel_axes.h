#pragma once

#include <optional>

#include "ir/graph.h"

namespace circlet {

/// Stands for the axis of an operand that is read whole.
inline constexpr int64_t no_axis = -1;

/// If each index along that axis of the node's first result depends only on the same index of some operands: the axis
/// of each operand that it runs over.
std::optional<Ints> parallel_axes(const Node& node, int64_t axis);

}  // namespace circlet
