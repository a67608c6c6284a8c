#pragma once

// Op builders for quantized tensors.

#include <utility>

#include "ir/build/op_builders.h"

namespace circlet {

/// QUANTIZE to the element type and the parameters of `like`. `x` holds floats, or is quantized itself.
Expr quantized(Expr x, const Type& like);
Expr dequantized(Expr x);

}  // namespace circlet
