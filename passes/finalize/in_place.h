#pragma once

#include "passes/engine/pass.h"

namespace circlet {

/// LiteRT computes arithmetic in place, and can miss that an operand shares its memory with a tensor that is read
/// later. Such an operand is copied first. The nodes must be in their final order.
bool copy_shared_operands(Graph& graph, PassContext& context);

}  // namespace circlet
