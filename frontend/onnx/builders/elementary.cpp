#include "frontend/onnx/builders/elementary.h"

#include <cmath>

namespace circlet::from_onnx {

namespace {

constexpr double dwarfs_one = 1 << 25;

}  // namespace

Expr polynomial(Expr x, const std::vector<double>& c) {
  Expr total = x * c.back();
  for (size_t i = c.size() - 2; i > 0; --i) total = (total + c[i]) * x;
  return total + c[0];
}

// LiteRT's ADD, SUB, MUL and DIV clamp infinities, so an infinite result is selected and not computed with them.
// A branch that is discarded stays finite, since calibration records its range too.
// Each series below is Taylor's, cut where the next term is under float32's precision in the range that uses it.

Expr log1p(Expr x) {
  const Expr s = x / (x + 2);  // log(1 + x) = 2 atanh(s)
  const Expr small = (x - x * s) * polynomial(square(s), {1, 1. / 3, 1. / 5, 1. / 7}), large = log(raised(x, 1));
  return select(abs(x) < 0.25, small, large);
}

Expr expm1(Expr x) {
  const Expr near = clamp(x, -0.25, 0.25), power = exp(x);
  const Expr small = near * polynomial(near, {1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720});
  const Expr less_one = power - 1, large = select(power > dwarfs_one, power, less_one);
  return select(abs(x) < 0.25, small, large);
}

Expr is_finite(Expr x) { return equal(x - x, 0); }  // NOLINT(misc-redundant-expression)

Expr clamp(Expr x, double low, double high) {
  // Runtimes pass a NaN on only from the second operand.
  if (low != -INFINITY) x = maximum(low, x);
  return high != INFINITY ? minimum(high, x) : x;
}

Expr raised(Expr x, double amount) { return maximum(x, x + amount); }

Expr complement(Expr x) { return x.builder().constant(Tensor::of({}, Ints{-1}).converted(x.dtype())) - x; }

bool is_unsigned(DType dtype) {
  return dtype == DType::U8 || dtype == DType::U16 || dtype == DType::U32 || dtype == DType::U64;
}

}  // namespace circlet::from_onnx
