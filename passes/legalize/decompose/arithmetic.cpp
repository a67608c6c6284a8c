// Decompositions of elementwise operators and reductions.
#include <array>

#include "passes/legalize/operands.h"
#include "passes/legalize/patterns.h"

namespace circlet {
namespace {

/// Runtimes pass a NaN on only from the second operand.
Expr clamped(Expr x, double low, double high) { return minimum(high, maximum(low, x)); }

/// Reverses the order of all values. Unlike -x, it has no integer that overflows.
Expr mirrored(Expr x) {
  if (x.dtype() == DType::Bool) return ~x;
  return is_float(x.dtype()) ? -x : x.builder().constant(Tensor::of<int64_t>({}, {-1}).converted(x.dtype())) - x;
}

Rewrite sign_by_comparing(const Match& m) {
  const Expr x = m.input(0);
  return cast(cast(x > 0, DType::F32) - cast(x < 0, DType::F32), x.dtype());
}

Rewrite min_by_max(const Match& m) {
  const Op op = m.root().op == Op::ArgMin ? Op::ArgMax : Op::ReduceMax;
  const Expr largest = m.builder().add(op, {mirrored(m.input(0)), m.input(1)}, m.root().attributes);
  return op == Op::ArgMax ? largest : mirrored(largest);
}

Rewrite any_by_max(const Match& m) {
  return reduce(Op::ReduceMax, cast(m.input(0), DType::F32), axes_of(m), m.root().attributes[attr::keep_dims]) > 0;
}

Rewrite log_softmax_by_sum(const Match& m) {
  const Expr shifted = m.input(0) - reduce(Op::ReduceMax, m.input(0), {-1});
  return shifted - log(sum(exp(shifted), {-1}));
}

/// Each element adds the one 1, 2, 4, ... places before it. A product with a triangle of ones would be shorter, but
/// takes quadratic time and spreads a NaN backwards.
Rewrite cumsum_by_doubling(const Match& m) {
  const int64_t axis = axes_of(m).at(0), length = m.input(0).dim(axis).value();
  const bool backwards = m.root().attributes[attr::reverse];
  const auto shifted = [&](Expr x, int64_t distance) {
    Ints pads(2 * x.rank(), 0);
    pads[2 * axis + (backwards ? 1 : 0)] = distance;
    return slice(pad(x, pads), axis, backwards ? distance : 0, backwards ? distance + length : length);
  };
  Expr y = m.root().attributes[attr::exclusive] ? shifted(m.input(0), 1) : m.input(0);
  for (int64_t distance = 1; distance < length; distance *= 2) y = y + shifted(y, distance);
  return y;
}

/// Along a dynamic dimension, each element sums those that a triangular mask lets through.
Rewrite cumsum_by_mask(const Match& m) {
  const Expr x = around(m.input(0), axes_of(m).at(0));
  const Expr places = counting(x.dim(1), x);
  Expr from = unsqueeze(places, {0, 2}), to = unsqueeze(places, {1, 2});
  if (m.root().attributes[attr::reverse]) std::swap(from, to);
  const Expr counts = m.root().attributes[attr::exclusive] ? from < to : from <= to;
  return as_result(m, sum(select(counts, unsqueeze(x, {1}), 0), {2}));
}

Rewrite rope_by_halves(const Match& m) {
  const Expr x = m.input(0);
  const int64_t half = x.dim(3).value() / 2;
  return x * m.input(2) + concat({-slice(x, 3, half, {}), slice(x, 3, 0, half)}, 3) * m.input(1);
}

Rule formula(std::string name, Op op, Expr (*of)(Expr)) {
  return decomposition(std::move(name), {op}, [of](const Match& m) -> Rewrite { return of(m.input(0)); });
}

Rule formula(std::string name, Op op, Expr (*of)(Expr, Expr)) {
  return decomposition(std::move(name), {op}, [of](const Match& m) -> Rewrite { return of(m.input(0), m.input(1)); });
}

}  // namespace

/// erf(x) = tanh(x * P(x^2)) on [-4, 4], beyond which it rounds to 1. P is the minimax fit (by Lawson's iteration)
/// to atanh(erf(x)) / x, weighted for the relative error of erf. That is 1e-7, and under 3e-7 computed in float32.
Expr atanh_of_erf(Expr argument) {
  constexpr std::array coefficients{-5.66847393e-6, 8.7637316e-5, -6.19784638e-4,
                                    -1.91830841e-4, 0.102769054,  1.12837923};
  constexpr double leading = 1.41852126e-7;
  const Expr x = clamped(argument, -4, 4), squared = square(x);
  Expr polynomial;
  for (const double coefficient : coefficients) {
    polynomial = (polynomial ? squared * polynomial : squared * leading) + coefficient;
  }
  return x * polynomial;
}

Rules arithmetic_decompositions() {
  return {
      formula("ceil_by_floor", Op::Ceil, [](Expr x) { return -floor(-x); }),
      formula("hard_swish_by_relu6", Op::HardSwish, [](Expr x) { return x * (apply(Op::Relu6, x + 3) / 6); }),
      formula("relu_0_to_1_by_clamp", Op::Relu0To1, [](Expr x) { return minimum(1, relu(x)); }),
      formula("relu_n1_to_1_by_clamp", Op::ReluN1To1, [](Expr x) { return clamped(x, -1, 1); }),
      formula("square_by_mul", Op::Square, [](Expr x) { return x * x; }),
      formula("prelu_by_select", Op::Prelu, [](Expr x, Expr slope) { return select(x < 0, x * slope, x); }),
      formula("squared_difference_by_sub", Op::SquaredDifference, [](Expr a, Expr b) { return square(a - b); }),
      formula("erf_by_tanh", Op::Erf, [](Expr x) { return tanh(atanh_of_erf(x)); }),
      decomposition("sign_by_comparing", {Op::Sign}, sign_by_comparing),
      decomposition("min_by_max", {Op::ReduceMin, Op::ArgMin}, min_by_max),
      decomposition("rope_by_halves", {Op::Rope}, rope_by_halves),
      decomposition("any_by_max", {Op::ReduceAny}, any_by_max),
      decomposition("log_softmax_by_sum", {Op::LogSoftmax}, log_softmax_by_sum),
      decomposition("cumsum_by_doubling", {Op::Cumsum}, cumsum_by_doubling),
      decomposition("cumsum_by_mask", {Op::Cumsum}, cumsum_by_mask),
  };
}

}  // namespace circlet
