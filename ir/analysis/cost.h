#pragma once

// What running an operator costs.

#include "ir/ops/op.h"

namespace circlet {

/// The multiply-adds of an operator whose first result has that shape, as the dimensions of its loop nest.
/// Their product is 0 unless it has weights or multiplies matrices.
Shape multiply_add_loops(const OpView& view, const Shape& result);

/// Their product, in which a dynamic dimension counts as a nominal one.
double nominal_multiply_adds(const Node& node);

/// Roughly how many elements an operator touches to make `results`. A dynamic dimension counts as a nominal one.
double nominal_work(const OpView& view, const std::vector<Type>& results);

}  // namespace circlet
