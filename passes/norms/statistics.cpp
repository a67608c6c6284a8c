#include "passes/norms/statistics.h"

#include <cmath>

#include "ir/analysis/constants.h"
#include "passes/engine/pattern.h"
#include "passes/norms/norms.h"

namespace circlet {
namespace {

/// coefficient * mean(operand, axes): a MEAN, or a SUM, which is the count times the mean.
struct Average {
  double coefficient;
  const Value* operand;
  Ints axes;

  Shape kept_shape() const { return operand->type.shape.with(axes, 1); }
};

std::optional<Average> as_average(const Value* value) {
  const Node* node = defining_op(value, Op::Mean);
  if (!node) node = defining_op(value, Op::Sum);
  if (!node) return std::nullopt;
  const Value* operand = node->inputs[0];
  const Ints axes = resolve_axes(*constant_ints(*node->inputs[1]), operand->type.shape.rank());
  const Dim count = node->op == Op::Sum ? gathered(operand->type.shape, axes).elements() : 1;
  if (axes.empty() || !count.is_static()) return std::nullopt;
  return Average{static_cast<double>(count.value()), operand, axes};
}

/// a + sign * b, as a deviation.
std::optional<Deviation> as_difference(const Value* a, const Value* b, double sign) {
  const Product subtracted = product_of(b);
  const Factor* factor = subtracted.only(1);
  const std::optional<Average> average = factor ? as_average(factor->value) : std::nullopt;
  if (!average) return std::nullopt;
  for (const Value* x : product_of(average->operand).parts) {
    const std::optional<double> of_x = as_multiple(a, x), of_mean = as_mean_of(*factor, x, average->axes);
    if (of_x && of_mean && nearly(-sign * subtracted.coefficient * *of_mean, *of_x)) {
      return Deviation{*of_x, x, average->axes};
    }
  }
  return std::nullopt;
}

/// The operands of `node` in either order.
std::optional<Deviation> as_difference(const Node& node, double sign) {
  if (auto deviation = as_difference(node.inputs[0], node.inputs[1], sign)) return deviation;
  std::optional<Deviation> deviation = as_difference(node.inputs[1], node.inputs[0], sign);
  if (deviation) deviation->coefficient *= sign;
  return deviation;
}

/// coefficient * mean(d^2, axes), where d is x or its deviation.
struct Variance {
  double coefficient;
  const Value* x;
  Ints axes;
  bool centred;
  std::string_view flaw = {};
};

std::optional<Variance> as_mean_square(const Product& term) {
  const Factor* factor = term.only(1);
  const std::optional<Average> average = factor ? as_average(factor->value) : std::nullopt;
  if (!average) return std::nullopt;
  double coefficient = term.coefficient * average->coefficient;
  const auto centred = [&](const std::optional<Deviation>& d) -> std::optional<Variance> {
    if (!d || d->axes != average->axes || d->x->type.shape != average->operand->type.shape) return std::nullopt;
    return Variance{coefficient * d->coefficient * d->coefficient, d->x, d->axes, true};
  };
  if (const Node* node = defining_op(average->operand, Op::SquaredDifference)) {
    return centred(as_difference(*node, -1))
        .value_or(Variance{coefficient, node->inputs[0], average->axes, true,
                           "its variance is not taken about the mean over the same axes"});
  }

  const std::optional<Power> square = as_power(average->operand, 2);
  if (!square || square->base->type.shape != average->operand->type.shape) return std::nullopt;
  coefficient *= square->coefficient;
  const Node* magnitude = defining_op(square->base, Op::Abs);
  const Value* base = magnitude ? magnitude->inputs[0] : square->base;
  return centred(as_deviation(base)).value_or(Variance{coefficient, base, average->axes, false});
}

/// mean(x^2) - mean(x)^2.
std::optional<Variance> as_difference_of_moments(const Product& second, const Product& first) {
  std::optional<Variance> variance = as_mean_square(second);
  if (!variance || variance->centred || !first.only(2)) return std::nullopt;
  // Whether the two line up with x is settled for their sum.
  Factor mean = first.factors[0];
  mean.seen_as = variance->x->type.shape.with(variance->axes, 1);
  const std::optional<double> scale = as_mean_of(mean, variance->x, variance->axes);
  if (!scale || !nearly(-first.coefficient * *scale * *scale, variance->coefficient)) return std::nullopt;
  variance->centred = true;
  return variance;
}

/// What max(x, 0) or abs(x) is applied to. Such a guard against rounding changes no true variance.
const Value* unguarded(const Value* value) {
  if (const Node* node = defining_op(value, Op::Maximum)) {
    for (const size_t side : {0, 1}) {
      if (constant_scalar(*node->inputs[side]) == 0.0) return node->inputs[1 - side];
    }
  }
  for (const Op op : {Op::Relu, Op::Abs}) {
    if (const Node* node = defining_op(value, op)) return node->inputs[0];
  }
  return nullptr;
}

std::optional<Variance> as_variance(const std::vector<Product>& terms, bool may_be_guarded = true) {
  if (terms.size() == 2) {
    const std::optional<Variance> variance = as_difference_of_moments(terms[0], terms[1]);
    return variance ? variance : as_difference_of_moments(terms[1], terms[0]);
  }
  if (terms.size() != 1 || !terms[0].only(1)) return std::nullopt;
  const Value* guarded = may_be_guarded ? unguarded(terms[0].factors[0].value) : nullptr;
  if (!guarded) return as_mean_square(terms[0]);
  std::optional<Variance> variance = as_variance(sum_of(guarded), false);
  if (!variance || variance->coefficient <= 0) return std::nullopt;
  variance->coefficient *= terms[0].coefficient;
  return variance;
}

/// A sum with its scalar terms taken out.
struct Offset {
  double scalar = 0;
  std::vector<Product> terms;
};

Offset as_offset(const Value* value) {
  Offset offset;
  for (Product& term : sum_of(value)) {
    if (term.factors.empty()) {
      offset.scalar += term.coefficient;
    } else {
      offset.terms.push_back(std::move(term));
    }
  }
  return offset;
}

/// (k * variance + epsilon) ^ -0.5, or (sqrt(k * variance) + epsilon) ^ -1, with k taken out.
Normalizer normalizer_of(const Variance& variance, double epsilon, bool outside) {
  const double root = std::sqrt(variance.coefficient);
  const auto scaled = static_cast<float>(epsilon / (outside ? root : variance.coefficient));
  Normalizer normalizer{1 / root,
                        variance.x,
                        {variance.axes, scaled, variance.centred, outside && epsilon != 0},
                        std::string(variance.flaw)};
  if (!(variance.coefficient > 0) || !std::isfinite(scaled) || scaled < 0) {
    normalizer.flaw = "its variance or its epsilon is negative";
  } else if (normalizer.norm.epsilon_outside && scaled > largest_outer_epsilon) {
    normalizer.flaw = fmt::format("its epsilon {} is added outside the root", static_cast<float>(epsilon));
  }
  return normalizer;
}

/// As `as_variance`, but for one term, which stands where the epsilon would.
std::optional<Variance> as_variance_and_more(const std::vector<Product>& terms) {
  for (size_t i = 0; i < terms.size(); ++i) {
    std::vector<Product> others = terms;
    others.erase(others.begin() + static_cast<ptrdiff_t>(i));
    if (std::optional<Variance> variance = as_variance(others)) return variance;
  }
  return std::nullopt;
}

std::optional<Normalizer> as_inverse_root(const Value* radicand) {
  const Offset sum = as_offset(radicand);
  if (const std::optional<Variance> variance = as_variance(sum.terms))
    return normalizer_of(*variance, sum.scalar, false);
  const std::optional<Variance> variance = as_variance_and_more(sum.terms);
  if (!variance) return std::nullopt;
  Normalizer normalizer = normalizer_of(*variance, 0, false);
  normalizer.flaw = "its epsilon is not one constant number";
  return normalizer;
}

std::optional<Normalizer> as_inverse_sum(const Value* divisor) {
  const Offset sum = as_offset(divisor);
  const Factor* root = sum.terms.size() == 1 ? sum.terms[0].only(0.5) : nullptr;
  if (!root || sum.terms[0].coefficient <= 0) return std::nullopt;
  const Offset radicand = as_offset(root->value);
  std::optional<Variance> variance = as_variance(radicand.terms);
  if (!variance) return std::nullopt;
  variance->coefficient *= sum.terms[0].coefficient * sum.terms[0].coefficient;
  Normalizer normalizer = normalizer_of(*variance, sum.scalar, true);
  if (radicand.scalar != 0) normalizer.flaw = "it has an epsilon both inside and outside the root";
  return normalizer;
}

}  // namespace

std::optional<double> as_mean_of(const Factor& factor, const Value* x, const Ints& axes) {
  const std::optional<Average> average = as_average(factor.value);
  if (!average || average->axes != axes || average->operand->type.shape != x->type.shape) return std::nullopt;
  const std::optional<double> inner = as_multiple(average->operand, x);
  if (!inner || !factor.is_seen_as(average->kept_shape())) return std::nullopt;
  return average->coefficient * *inner;
}

std::optional<Deviation> as_deviation(const Value* value) {
  if (const Node* node = defining_op(value, Op::Sub)) return as_difference(*node, -1);
  if (const Node* node = defining_op(value, Op::Add)) return as_difference(*node, 1);
  return std::nullopt;
}

std::optional<Normalizer> as_normalizer(const Factor& factor) {
  std::optional<Normalizer> normalizer;
  if (factor.power == -0.5) normalizer = as_inverse_root(factor.value);
  if (factor.power == -1) normalizer = as_inverse_sum(factor.value);
  if (!normalizer || !normalizer->flaw.empty()) return normalizer;
  // Between the means and here, all was elementwise. So with no element gained, only this shape matters.
  if (!factor.is_seen_as(normalizer->x->type.shape.with(normalizer->norm.axes, 1))) {
    normalizer->flaw = "its statistics do not line up with the axes they were taken over, as with keepdims=0";
  }
  return normalizer;
}

}  // namespace circlet
