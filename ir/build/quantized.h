#pragma once

// Op builders for quantized tensors.

#include <utility>

#include "ir/build/op_builders.h"

namespace circlet {

/// QUANTIZE to the element type and the parameters of `like`. `x` holds floats, or is quantized itself.
Expr quantized(Expr x, const Type& like);
Expr dequantized(Expr x);

/// Whether it has the scale 1 and the zero point 0, so that its codes are its values.
bool holds_whole_numbers(const Type& type);
/// Whether it is a DEQUANTIZE of integers to float32.
bool is_dequantize(const Node* node);
/// What `real` is dequantized from. Empty if it is computed otherwise.
Expr quantized_source(Expr real);

}  // namespace circlet
