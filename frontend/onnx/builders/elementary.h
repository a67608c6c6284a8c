#pragma once

// Elementwise functions that several families of lowerings need and that Circle has no operator for.

#include <vector>

#include "ir/build/op_builders.h"

namespace circlet::from_onnx {

/// c[0] + c[1] x + c[2] x^2 + ..., with at least two coefficients.
Expr polynomial(Expr x, const std::vector<double>& c);
/// log(1 + x) and exp(x) - 1, which keep the digits of a small x.
Expr log1p(Expr x);
Expr expm1(Expr x);
/// Whether x is neither infinite nor NaN. It needs no infinite constant, which would ruin ONE's quantization.
Expr is_finite(Expr x);
/// x limited to [low, high], of which either may be infinite. A NaN stays one.
Expr clamp(Expr x, double low, double high);
/// x + amount for a positive amount. An infinite x stays so, where LiteRT's ADD would clamp it.
Expr raised(Expr x, double amount);
/// The integer with every bit flipped, which reverses the order of all integers without overflow.
Expr complement(Expr x);
bool is_unsigned(DType dtype);

}  // namespace circlet::from_onnx
