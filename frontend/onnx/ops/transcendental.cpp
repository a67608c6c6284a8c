// The functions of real numbers that Circle lacks, each accurate to a few units of float32 over its whole range.
#include <cmath>
#include <numbers>

#include "frontend/onnx/builders/elementary.h"
#include "frontend/onnx/lowering.h"

namespace circlet::from_onnx {
namespace {

using std::numbers::ln2, std::numbers::pi, std::numbers::sqrt2;

/// Above it, x^2 + 1 rounds to x^2.
constexpr double square_dwarfs_one = 1 << 13;

/// y, but infinity where `when` holds: LiteRT's arithmetic would have clamped it.
Expr infinite_if(Expr when, Expr y) { return select(when, INFINITY, y); }

/// Extends a function of magnitudes to an odd one.
template <Expr (*function)(Expr)>
Expr odd(Expr x) {
  const Expr y = function(abs(x)), negated = -y;
  return select(x < 0, negated, y);
}

/// For x >= 0. Turning by 45 or 90 degrees leaves an angle under 22.5, where eight terms of the series suffice.
Expr arctangent(Expr x) {
  const Expr steep = x > sqrt2 + 1, middling = x > sqrt2 - 1, below = x - 1, by_45 = below / (x + 1), by_90 = -1 / x;
  const Expr t = select(steep, by_90, select(middling, by_45, x));
  const Expr turn = select(steep, pi / 2, cast(middling, x.dtype()) * (pi / 4));
  return turn + t * polynomial(square(t), {1, -1. / 3, 1. / 5, -1. / 7, 1. / 9, -1. / 11, 1. / 13, -1. / 15});
}

Expr arcsine(Expr x) {
  const Expr gap = 1 - x;
  return arctangent(x / sqrt(gap * (1 + x)));
}

Expr arccosine(Expr x) {
  const Expr gap = 1 - x;
  return 2 * arctangent(sqrt(gap / (1 + x)));
}

/// exp(x) / 2, also where exp(x) alone overflows.
Expr half_exp(Expr x) { return square(exp(x * 0.5) * (sqrt2 / 2)); }

/// (exp(x) + sign * exp(-x)) / 2 for x >= 0.
Expr half_sum(Expr x, double sign) {
  const Expr rising = half_exp(x), y = rising + sign / 4 / rising;
  return infinite_if(equal(rising, INFINITY), y);
}

Expr hyperbolic_sine(Expr x) {
  const Expr small = x * polynomial(square(x), {1, 1. / 6, 1. / 120, 1. / 5040});
  const Expr large = half_sum(x, -1);
  return select(x < 0.5, small, large);
}

Expr hyperbolic_cosine(Expr x) { return half_sum(abs(x), 1); }

/// log(1 + excess), where that is log(2 x) for a large x, whose square might overflow.
Expr area(Expr x, Expr excess) {
  const Expr small = log1p(excess), doubled = log(x) + ln2;
  const Expr large = infinite_if(equal(x, INFINITY), doubled);
  return select(x > square_dwarfs_one, large, small);
}

Expr area_sine(Expr x) {
  const Expr squared = square(x);
  return area(x, x + squared / (1 + sqrt(squared + 1)));
}

Expr area_cosine(Expr x) {
  const Expr gap = x - 1, root = sqrt(gap);
  return area(x, gap + root * sqrt(x + 1));
}

Expr area_tangent(Expr x) {
  const Expr y = 0.5 * log1p(2 * (x / (1 - x)));
  return infinite_if(equal(x, 1), y);
}

template <Expr (*function)(Expr)>
Expr as_real_function(Call& call) {
  const Expr x = call.input(0);
  require(is_float(x.dtype()), "its input must be a float, but is {}", x.type());
  return function(x);
}

}  // namespace

Lowerings transcendental_lowerings() {
  static constexpr Lowering table[] = {
      {"Acos", as_real_function<arccosine>},
      {"Acosh", as_real_function<area_cosine>},
      {"Asin", as_real_function<odd<arcsine>>},
      {"Asinh", as_real_function<odd<area_sine>>},
      {"Atan", as_real_function<odd<arctangent>>},
      {"Atanh", as_real_function<odd<area_tangent>>},
      {"Cosh", as_real_function<hyperbolic_cosine>},
      {"Expm1", as_real_function<expm1>},
      {"Log1p", as_real_function<log1p>},
      {"Sinh", as_real_function<odd<hyperbolic_sine>>},
  };
  return table;
}

}  // namespace circlet::from_onnx
