#include "passes/legalize/decompose/formulas.h"

#include <array>
#include <cmath>
#include <numbers>

#include "ir/analysis/constants.h"
#include "passes/layout/permutations.h"
#include "passes/legalize/operands.h"
#include "passes/simplify/simplify.h"

namespace circlet::formulas {
namespace {

Expr activated(Op op, Expr x, double number, Activation activation) {
  return x.builder().add(op, {x, x.builder().scalar(number, x.dtype())}, {attr::activation(activation)});
}

/// Reverses the order of all values. Unlike -x, it has no integer that overflows.
Expr mirrored(Expr x) {
  if (x.dtype() == DType::Bool) return ~x;
  return is_float(x.dtype()) ? -x : x.builder().constant(Tensor::of<int64_t>({}, {-1}).converted(x.dtype())) - x;
}

/// x * P(X <= x) is x * (1 + tanh(g(x))) / 2, or x * logistic(2 * g(x)). This is g.
Expr gelu_argument(const Match& m) {
  const Expr x = m.input(0);
  if (!m.root().attributes[attr::approximate]) return atanh_of_erf(x * (1 / std::numbers::sqrt2));
  const double slope = std::sqrt(2 / std::numbers::pi);
  return x * (x * x * (0.044715 * slope) + slope);
}

/// Far below 0, the probability may be a rounding error and not 0, which must not be multiplied by a huge x.
Expr gelu_factor(const Match& m) { return maximum(-6, m.input(0)); }

/// The matrices of x, each as a tensor of rank 2, in the order of a batch that x is broadcast to.
std::vector<Expr> matrices_of(Expr x, const Shape& batch) {
  const Shape own = x.shape().part(0, x.rank() - 2).widened(batch.rank());
  const int64_t count = own.elements().value();
  std::vector<Expr> distinct = split(reshape(x, {x.dim(-2) * count, x.dim(-1)}), 0, count);
  std::vector<Expr> matrices;
  for (int64_t i = 0; i < batch.elements().value(); ++i) {
    int64_t index = 0;
    for (int64_t axis = 0; axis < batch.rank(); ++axis) {
      const int64_t stride = batch.part(axis + 1, batch.rank()).elements().value(), size = own[axis].value();
      index = index * size + i / stride % size;
    }
    matrices.push_back(distinct[index]);
  }
  return matrices;
}

}  // namespace

/// Runtimes pass a NaN on only from the second operand.
Expr clamped(Expr x, double low, double high) { return minimum(high, maximum(low, x)); }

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

Rewrite gelu_by_logistic(const Match& m) { return gelu_factor(m) * sigmoid(gelu_argument(m) * 2); }
Rewrite gelu_by_tanh(const Match& m) { return gelu_factor(m) * (tanh(gelu_argument(m)) * 0.5 + 0.5); }

Rewrite leaky_relu_by_relu(const Match& m) {
  return relu(m.input(0)) + minimum(0, m.input(0)) * m.root().attributes[attr::alpha];
}

Rewrite float_mean_by_sum(const Match& m) {
  const Expr x = m.input(0), count = sizes_of(m.builder(), {gathered(x.shape(), axes_of(m)).elements()}, {x});
  return reduce(Op::Sum, x, axes_of(m), m.root().attributes[attr::keep_dims]) / cast(reshape(count, {}), DType::F32);
}

/// Runtimes pass a NaN on only from the second operand.
Rewrite float_extreme_by_select(const Match& m) {
  const Expr a = m.input(0), b = m.input(1);
  return select(m.root().op == Op::Maximum ? a > b : a < b, a, b);
}

Rewrite batch_matmul_by_fully_connected(const Match& m) {
  constexpr int64_t max_matrices = 4096;
  const Attributes& flags = m.root().attributes;
  const Expr lhs = transposed_if(flags[attr::adjoint_lhs], m.input(0));
  const Expr rhs = transposed_if(!flags[attr::adjoint_rhs], m.input(1));
  if (rhs.shape().part(0, rhs.rank() - 2).elements() == 1) {
    return as_result(m, fully_connected(lhs, reshape(rhs, {rhs.dim(-2), rhs.dim(-1)})));
  }
  const Shape batch = m.result().shape().part(0, m.result().rank() - 2);
  const int64_t count = batch.elements().value();
  require<Unsupported>(count > 0 && count <= max_matrices, "it takes 1 to {} matrices, not {}", max_matrices, count);
  std::vector<Expr> products = matrices_of(lhs, batch);
  const std::vector<Expr> weights = matrices_of(rhs, batch);
  for (int64_t i = 0; i < count; ++i) products[i] = fully_connected(products[i], weights[i]);
  return as_result(m, concat(products, 0));
}

Rewrite fully_connected_by_pointwise_conv(const Match& m) {
  const Expr x = m.input(0), weights = m.input(1);
  const Dim& depth = weights.dim(1);
  return as_result(m, pointwise_conv(m, reshape(x, {1, 1, x.shape().elements() / depth, depth}), weights, m.input(2)));
}

Rewrite softmax_by_exp(const Match& m) {
  const float beta = m.root().attributes[attr::beta];
  const Expr x = beta == 1 ? m.input(0) : m.input(0) * beta;
  const Expr powers = exp(x - reduce(Op::ReduceMax, x, {-1}));
  return powers / sum(powers, {-1});
}

/// x * LOGISTIC(x (a + b x^2)), the form with TANH, is within 5e-4 of either GELU. Where b x^2 passes 1, the LOGISTIC
/// has saturated, so clamping it there keeps the square's range small.
Rewrite gelu_by_cubic(const Match& m) {
  const double a = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi, b = a * 0.044715;
  const Expr x = m.input(0), unit = activated(Op::Mul, x, std::sqrt(b), Activation::ReluN1To1);
  return x * sigmoid((unit * unit + a) * x);
}

/// log(x) = 16 log(w) = 32 atanh((w - 1) / (w + 1)) for the 16th root w. The series errs by 0.01 at a million, and by
/// less than 1e-4 within a factor of a thousand from 1.
Rewrite log_by_roots(const Match& m) {
  const Expr w = sqrt(sqrt(sqrt(sqrt(m.input(0))))), z = (w - 1) / (w + 1), squared = z * z;
  return z * ((squared * (32.0 / 5) + 32.0 / 3) * squared + 32);
}

Rewrite pow_by_mul(const Match& m) {
  const double exponent = constant_scalar(*m.root().inputs[1]).value_or(0);
  if (exponent < 2 || exponent > 8 || exponent != std::round(exponent) || m.input(0).shape() != m.result().shape())
    return {};
  Expr power = m.input(0);
  for (int i = 1; i < exponent; ++i) power = power * m.input(0);
  return power;
}

/// A negative base has only whole powers, and those are products.
Rewrite pow_by_exponent(const Match& m) {
  constexpr double largest = 64;
  const double exponent = constant_scalar(*m.root().inputs[1]).value_or(NAN);
  if (!(std::abs(exponent) <= largest) || exponent == 0) return decline("it needs one constant exponent up to 64");
  const Expr x = broadcast_to(m.input(0), m.result().shape());
  if (exponent != std::round(exponent)) return exp(log(x) * exponent);
  Expr power, base = x;
  for (auto bits = static_cast<int>(std::abs(exponent)); bits != 0; bits >>= 1, base = base * base) {
    if ((bits & 1) != 0) power = power ? power * base : base;
  }
  return exponent < 0 ? 1 / power : power;
}

Rewrite reduce_max_by_pool(const Match& m) {
  Expr x = m.input(0);
  for (const int64_t axis : axes_of(m)) {
    const Attributes window{attr::padding(Padding::Valid), attr::stride_h(1), attr::stride_w(1),
                            attr::filter_height(x.dim(axis).value()), attr::filter_width(1)};
    x = reshape(apply(Op::MaxPool2D, unsqueeze(around(x, axis), {2}), window), x.shape().with({axis}, 1));
  }
  return as_result(m, x);
}

Rewrite hard_swish_by_relu6(const Match& m) {
  return m.input(0) * (activated(Op::Add, m.input(0), 3, Activation::Relu6) * (1.0 / 6));
}

Rewrite activation_by_mul(const Match& m) { return activated(Op::Mul, m.input(0), 1, as_activation(m.root().op)); }

Rewrite div_by_constant(const Match& m) { return m.input(1).is_constant() ? m.input(0) * (1 / m.input(1)) : Expr(); }

}  // namespace circlet::formulas
