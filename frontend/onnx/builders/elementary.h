#pragma once

// Elementwise functions that several families of lowerings need and that Circle has no operator for.

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "ir/build/builder.h"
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

using Elementwise = std::function<Expr(Expr)>;
/// Hands out the next value of the parameter "alpha" or "beta", if one is given.
using ActivationParameters = std::function<std::optional<float>(std::string_view)>;

/// An activation as recurrent and fused operators name it in an attribute. It is in ops/activations.cpp.
Elementwise activation_named(std::string_view name, const ActivationParameters& parameters);

}  // namespace circlet::from_onnx
