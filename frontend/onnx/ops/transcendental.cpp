// The functions of real numbers that Circle lacks, each accurate to a few units of float32 over its whole range.
#include <numbers>

#include "frontend/onnx/builders/elementary.h"
#include "frontend/onnx/lowering.h"

namespace circlet::from_onnx {
namespace {

// As in elementary.cpp, an infinite result is selected, and a discarded branch stays finite.

using std::numbers::ln2, std::numbers::pi, std::numbers::sqrt2;

/// Above it, x^2 + 1 rounds to x^2.
constexpr double square_dwarfs_one = 1 << 13;

/// Extends a function of magnitudes to an odd one.
template <Expr (*function)(Expr)>
Expr odd(Expr x) {
  const Expr y = function(abs(x)), negated = -y;
  return select(x < 0, negated, y);
}

/// For x >= 0. Turning by 45 or 90 degrees leaves an angle under 22.5, where eight terms of the series suffice.
Expr arctangent(Expr x) {
  const Expr steep = x > sqrt2 + 1, middling = x > sqrt2 - 1, below = x - 1, by_45 = below / (x + 1),
             by_90 = -1 / maximum(1, x);
  const Expr t = select(steep, by_90, select(middling, by_45, x));
  const Expr turn = select(steep, pi / 2, cast(middling, x.dtype()) * (pi / 4));
  return turn + t * polynomial(square(t), {1, -1. / 3, 1. / 5, -1. / 7, 1. / 9, -1. / 11, 1. / 13, -1. / 15});
}

// Both go by the half angle, whose tangent is finite.

Expr arcsine(Expr x) {
  const Expr gap = 1 - x;
  return 2 * arctangent(x / (1 + sqrt(gap * (1 + x))));
}

Expr arccosine(Expr x) {
  const Expr size = abs(x), gap = 1 - size, acute = 2 * arctangent(sqrt(gap / (1 + size))), obtuse = pi - acute;
  return select(x < 0, obtuse, acute);
}

/// exp(x) / 2, also where exp(x) alone overflows.
Expr half_exp(Expr x) { return square(exp(x * 0.5) * (sqrt2 / 2)); }

/// (exp(x) + sign * exp(-x)) / 2 for x >= 0.
Expr half_sum(Expr x, double sign) {
  const Expr rising = half_exp(x), y = rising + sign / 4 / rising;
  return select(rising > square_dwarfs_one, rising, y);
}

Expr hyperbolic_sine(Expr x) {
  const Expr small = x * polynomial(square(x), {1, 1. / 6, 1. / 120, 1. / 5040});
  const Expr large = half_sum(x, -1);
  return select(x < 0.5, small, large);
}

Expr hyperbolic_cosine(Expr x) { return half_sum(abs(x), 1); }

/// log(1 + excess(x)), where that is log(2 x) for a large x, whose square might overflow.
template <Expr (*excess)(Expr)>
Expr area(Expr x) {
  const Expr small = log1p(excess(minimum(square_dwarfs_one, x))), large = raised(log(maximum(1, x)), ln2);
  return select(x > square_dwarfs_one, large, small);
}

Expr excess_for_sine(Expr x) {
  const Expr squared = square(x);
  return x + squared / (1 + sqrt(squared + 1));
}

Expr excess_for_cosine(Expr x) {
  const Expr gap = x - 1, root = sqrt(gap);
  return gap + root * sqrt(x + 1);
}

Expr area_tangent(Expr x) {
  const Expr gap = 1 - x, y = 0.5 * log1p(2 * (x / gap)), pole = -log(gap);
  return select(equal(x, 1), pole, y);
}

template <Expr (*function)(Expr)>
Expr as_real_function(Call& call) {
  const Expr x = call.input(0);
  require(is_float(x.dtype()), "its input must be a float, but is {}", x.type());
  return function(x);
}

}  // namespace

Lowerings transcendental_lowerings() {
  return {
      {"Acos", as_real_function<arccosine>},
      {"Acosh", as_real_function<area<excess_for_cosine>>},
      {"Asin", as_real_function<odd<arcsine>>},
      {"Asinh", as_real_function<odd<area<excess_for_sine>>>},
      {"Atan", as_real_function<odd<arctangent>>},
      {"Atanh", as_real_function<odd<area_tangent>>},
      {"Cosh", as_real_function<hyperbolic_cosine>},
      {"Expm1", as_real_function<expm1>},
      {"Log1p", as_real_function<log1p>},
      {"Sinh", as_real_function<odd<hyperbolic_sine>>},
  };
}

}  // namespace circlet::from_onnx
