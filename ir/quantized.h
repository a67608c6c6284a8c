#pragma once

// Formulas on quantized tensors.

#include <utility>

#include "ir/formulas.h"

namespace circlet {

/// The least and the greatest number of an integer type.
std::pair<double, double> limits_of(DType dtype);

/// QUANTIZE to the element type and the parameters of `like`. `x` holds floats, or is quantized itself.
Expr quantized(Expr x, const Type& like);
Expr dequantized(Expr x);

}  // namespace circlet
