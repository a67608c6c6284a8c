#pragma once

// Two ways in which LiteRT silently departs from a valid graph. Both are rare, and the workarounds change no value.

#include "passes/engine/rule.h"

namespace circlet {

/// LiteRT's ADD clamps an infinity to the largest float. Where a mask of infinities is added and the sum is then
/// compared or given out, a SELECT_V2 carries the infinities past it.
Rule keep_added_infinities();

/// LiteRT computes arithmetic in place, and can miss that an operand is a RESHAPE of a tensor that is read again
/// later. Such an operand is copied first. The nodes must be in their final order.
bool copy_shared_operands(Graph& graph, PassContext& context);

}  // namespace circlet
