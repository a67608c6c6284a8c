#pragma once

// An integer kernel may exist and still not hold the values that were seen: a table is inexact where its function is
// steep, a fixed range ends, and a CAST wraps.

#include "passes/engine/rule.h"
#include "passes/quantize/state.h"

namespace circlet {

/// Whether `within_kernel_limits` needs the statistics of the operator's operands and its result.
bool has_kernel_limits(const Node& node);

/// Another form of the matched operator, if its kernel in `dtype` would not hold those values. Otherwise it is empty.
Expr within_kernel_limits(const Match& m, DType dtype, const Target& target, QuantizationState& state);

}  // namespace circlet
