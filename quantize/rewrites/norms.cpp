// A decomposed normalization is d * RSQRT(MEAN(d * d) + epsilon). A few rows with huge elements set the range of the
// squares, and leave the other rows no digits. And the RSQRT of 16 bits interpolates in 256 equal steps, which is
// coarse near 0.

#include <algorithm>
#include <cmath>

#include "ir/analysis/constants.h"
#include "ir/build/op_builders.h"
#include "quantize/rewrites/rewrites.h"

namespace circlet::quantizer {
namespace {

struct DecomposedNorm {
  const Value *deviation, *variance;
  Ints axes;
  double epsilon;
};

std::optional<DecomposedNorm> norm_ending_in(const Node& node) {
  const auto made_by = [](const Value* value, Op op) {
    return value->producer && value->producer->op == op && is_unfused(*value->producer) ? value->producer : nullptr;
  };
  for (size_t side = 0; node.op == Op::Mul && is_unfused(node) && side < 2; ++side) {
    const Value* deviation = node.inputs[side];
    const Node* root = made_by(node.inputs[1 - side], Op::Rsqrt);
    if (!root) continue;
    const Node* sum = made_by(root->inputs[0], Op::Add);
    const std::optional<double> epsilon = sum ? constant_scalar(*sum->inputs[1]) : 0;
    const Node* mean = made_by((sum ? sum : root)->inputs[0], Op::Mean);
    if (!epsilon || *epsilon < 0 || !mean || !mean->attributes[attr::keep_dims] || !mean->inputs[1]->constant) continue;
    const Node* squares =
        made_by(mean->inputs[0], Op::Mul) ? mean->inputs[0]->producer : made_by(mean->inputs[0], Op::Square);
    if (squares && std::ranges::count(squares->inputs, deviation) == std::ssize(squares->inputs) &&
        !deviation->constant)
      return DecomposedNorm{deviation, root->inputs[0],
                            resolve_axes(*constant_ints(*mean->inputs[1]), deviation->type.shape.rank()), *epsilon};
  }
  return std::nullopt;
}

/// Newton's method squares the table's error in each step. It works on one number for each row, so it costs little.
Expr refined_rsqrt(Expr x, int steps) {
  Expr y = rsqrt(x);
  for (int step = 0; step < steps; ++step) y = y * (x * y * y * -0.5 + 1.5);
  return y;
}

/// A normalization ignores the scale of a row, so each is first divided by about its largest element.
Expr normalized_by_rows(Expr d, const DecomposedNorm& norm, double largest) {
  const double length = static_cast<double>(gathered(d.shape(), norm.axes).elements().value());
  const double least_divisor = largest / 128, least_variance = 0.25 / length;
  const Expr root = rsqrt(reduce(Op::ReduceMax, abs(d), norm.axes) + least_divisor), factor = root * root,
             unit = d * factor;
  Expr variance = mean(unit * unit, norm.axes);
  if (norm.epsilon / (least_divisor * least_divisor) > 1e-3 * least_variance)
    variance = variance + factor * factor * norm.epsilon;
  return unit * refined_rsqrt(maximum(variance, least_variance), 2);
}

}  // namespace

void strengthen_norms(Graph& graph, const Target& target, Statistics& statistics, PrecisionPlan& plan) {
  // Up to these ratios, each cheaper form errs by less than about half a percent in the quietest row.
  constexpr double max_squares_over_variance = 2000, max_spread_of_a_table = 16, max_spread_of_a_step = 100;
  for (const Node* node : graph.nodes()) {
    const std::optional<DecomposedNorm> norm = plan.of(node) == DType::I16 ? norm_ending_in(*node) : std::nullopt;
    if (!norm || !gathered(norm->deviation->type.shape, norm->axes).is_static()) continue;
    const Interval deviations = statistics.at(norm->deviation).range.extremes(),
                   variances = statistics.at(norm->variance).range.extremes();
    const double largest = std::max(-deviations.low, deviations.high), spread = variances.high / variances.low;
    const auto replace = [&](const std::function<Expr(Builder&)>& build) {
      return replace_in_plan(graph, *node, DType::I16, target, statistics, plan, build);
    };
    const bool needs_rows =
        largest * largest > max_squares_over_variance * variances.low || spread > max_spread_of_a_step;
    if (largest > 0 && needs_rows &&
        replace([&](Builder& b) { return normalized_by_rows(b(norm->deviation), *norm, largest); }))
      continue;
    if (spread > max_spread_of_a_table)
      replace([&](Builder& b) { return b(norm->deviation) * refined_rsqrt(b(norm->variance), 1); });
  }
}

}  // namespace circlet::quantizer
