// In primitives, a normalization is d * RSQRT(MEAN(d * d) + epsilon). A few rows with huge elements set the range of
// the squares, and leave the other rows no digits. And the RSQRT of 16 bits interpolates in 256 equal intervals, which
// is inexact near 0.

#include "passes/norms/norms.h"

#include <algorithm>

#include "passes/quantize/quantize.h"
#include "passes/quantize/state.h"

namespace circlet {
namespace {

using NormRecipe = quantizer::Recipe::Norms;

/// Newton's method squares the table's error in each iteration. It works on one number for each row, so it costs
/// little.
Expr refined_rsqrt(Expr x, int iterations) {
  Expr y = rsqrt(x);
  for (int i = 0; i < iterations; ++i) y = y * (x * y * y * -0.5 + 1.5);
  return y;
}

Expr standardized(Expr d, const Normalization& norm, int iterations) {
  const Expr variance = mean(d * d, norm.axes);
  return d * refined_rsqrt(norm.epsilon == 0 ? variance : variance + norm.epsilon, iterations);
}

/// A normalization ignores the scale of a row, so each is first divided by about its largest element.
Expr standardized_by_rows(Expr d, const Normalization& norm, double largest, const NormRecipe& recipe) {
  const double length = static_cast<double>(gathered(d.shape(), norm.axes).elements().value());
  const double least_divisor = largest * recipe.least_divisor,
               least_variance = recipe.least_variance / std::max(length, recipe.short_row);
  const Expr root = rsqrt(reduce(Op::ReduceMax, abs(d), norm.axes) + least_divisor), factor = root * root,
             unit = d * factor;
  Expr variance = mean(unit * unit, norm.axes);
  if (norm.epsilon / (least_divisor * least_divisor) > recipe.negligible_epsilon * least_variance)
    variance = variance + factor * factor * norm.epsilon;
  return unit * refined_rsqrt(maximum(variance, least_variance), 2);
}

Expr standardized_in_16_bits(Expr d, const Normalization& norm, const quantizer::NormObserver& seen,
                             const Target& target, const quantizer::Recipe& all) {
  const NormRecipe& recipe = all.norms;
  const auto takes = [&](std::initializer_list<Op> ops) {
    return std::ranges::all_of(ops, [&](Op op) { return target.takes_quantized(op, DType::I16); });
  };
  const double largest = seen.largest_deviation, spread = seen.variances.high / seen.variances.low;
  if (largest == 0 || !takes({Op::Rsqrt, Op::Mul, Op::Add})) return standardized(d, norm, 0);
  const bool needs_rows =
      largest * largest > recipe.max_square_ratio * seen.variances.low || spread > recipe.max_spread_of_newton;
  const bool finds_largest = takes({Op::Abs, Op::Maximum}) && (takes({Op::ReduceMax}) || takes({Op::MaxPool2D}));
  if (needs_rows && finds_largest && gathered(d.shape(), norm.axes).is_static())
    return standardized_by_rows(d, norm, largest, recipe);
  return standardized(d, norm, spread > all.kernels.max_spread_of_table ? 1 : 0);
}

Rewrite lower(const Match& m, const NormPlan& norms, const Target& target, QuantizationState& state) {
  const std::string& name = m.root().output()->name;
  const DType dtype = state.precisions.of(&m.root());
  if (!state.precisions.lists(&m.root())) return lowered_norm(m, norms);
  const Graph& graph = m.builder().graph();
  const size_t first = graph.node_count();
  Rewrite rewrite = lowered_norm(m, norms, [&](Expr d, const Normalization& norm) {
    return dtype == DType::I16 ? standardized_in_16_bits(d, norm, state.statistics.norms[name], target, state.recipe)
                               : standardized(d, norm, 0);
  });
  // What only moves elements is left to inherit its precision.
  const quantizer::Precision precision = state.precisions.operators.at(name);
  for (size_t id = first; id < graph.node_count(); ++id) {
    const Node& piece = graph.node(id);
    if (!has(piece.op, Trait::MovesData)) state.precisions.operators[piece.output()->name] = precision;
    if (piece.op == Op::Rsqrt) state.settled.insert(piece.output()->name);
  }
  if (const Node* last = rewrite.results[0].value()->producer; last && has(last->op, Trait::MovesData))
    state.precisions.operators.erase(name);
  return rewrite;
}

}  // namespace

Rule lower_norm_for_integers(const PassContext& context, bool only_to_primitives) {
  return {"lower_norm_for_integers", m_any_op({Op::Norm}),
          [=, norms = NormPlan(context), target = context.target(), state = context.quantization](const Match& m) {
            if (only_to_primitives && norms.choose(m.root()).form != NormForm::Primitives) return Rewrite();
            return lower(m, norms, target, *state);
          }};
}

}  // namespace circlet
