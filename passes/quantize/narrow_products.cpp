// A BATCH_MATMUL that needs 16 bits, on a target that has only 8. In attention, one scale cannot serve all heads, and
// most probabilities lie below the first code.

#include "passes/layout/permutations.h"
#include "passes/quantize/quantize.h"
#include "passes/quantize/state.h"

namespace circlet {
namespace {

using ProductRecipe = quantizer::Recipe::Products;

bool holds_probabilities(const Value* x) {
  while (x->producer && (x->producer->op == Op::Reshape || x->producer->op == Op::Transpose))
    x = x->producer->inputs[0];
  return x->producer && x->producer->op == Op::Softmax;
}

Expr product_by_heads(Expr lhs, Expr rhs, const ProductRecipe& recipe) {
  const auto heads_of = [](Expr x) { return x.rank() < 3 ? 1 : x.dim(-3).value(); };
  const int64_t heads = heads_of(lhs);
  if (heads < 2 || heads != heads_of(rhs) || heads > recipe.max_heads) return matmul(lhs, rhs);
  std::vector<Expr> parts = split(lhs, lhs.rank() - 3, heads);
  const std::vector<Expr> rights = split(rhs, rhs.rank() - 3, heads);
  for (int64_t i = 0; i < heads; ++i) parts[i] = matmul(parts[i], rights[i]);
  return concat(parts, parts[0].rank() - 3);
}

/// What all queries or all keys have in common is most of a score, and needs no matrix product.
Expr centred_product(Expr a, Expr b, const ProductRecipe& recipe) {
  const Expr usual_row = mean(a, {a.rank() - 2}), usual_column = mean(b, {b.rank() - 1}), rest = b - usual_column;
  const Expr scores = product_by_heads(a - usual_row, rest, recipe);
  const Expr by_column = scores + sum(rest * transposed_if(true, usual_row), {scores.rank() - 2});
  return by_column + sum(a * transposed_if(true, usual_column), {scores.rank() - 1});
}

/// p = min(p / t, 1) * t + max(p - t, 0), and only a few in a row can exceed t.
Expr weighted_sum(Expr p, Expr values, const ProductRecipe& recipe) {
  if (p.dim(-1).value() <= recipe.few_probabilities) return product_by_heads(p, values, recipe);
  const double t = recipe.small_probability;
  const auto activated = [&](Op op, double number, Activation activation) {
    return p.builder().add(op, {p, p.builder().scalar(number)}, {attr::activation(activation)});
  };
  const Expr of_small = product_by_heads(activated(Op::Mul, 1 / t, Activation::ReluN1To1), values, recipe) * t;
  return of_small + product_by_heads(activated(Op::Add, -t, Activation::Relu), values, recipe);
}

Expr refined_product(const Match& m, bool has_caches, const ProductRecipe& recipe) {
  const Attributes& flags = m.root().attributes;
  const Expr lhs = transposed_if(flags[attr::adjoint_lhs], m.input(0)),
             rhs = transposed_if(flags[attr::adjoint_rhs], m.input(1));
  if (holds_probabilities(lhs.value())) return weighted_sum(lhs, rhs, recipe);
  // The mean of a cache would take in its unused rows.
  const bool reads_cache = has_caches && !m.input(1).value()->producer && !m.input(1).is_constant();
  return (reads_cache ? product_by_heads : centred_product)(lhs, rhs, recipe);
}

}  // namespace

Rule refine_narrow_product(const PassContext& context) {
  return {
      "refine_narrow_product", m_op(Op::BatchMatMul),
      [target = context.target(), state = context.quantization](const Match& m) -> Rewrite {
        quantizer::Precisions& precisions = state->precisions;
        if (precisions.of(&m.root()) != DType::I16 || kernel_type(m.root(), precisions, target) != precisions.narrow)
          return {};
        const Graph& graph = m.builder().graph();
        const size_t first = graph.node_count();
        const Expr result = refined_product(m, state->float_steps != nullptr, state->recipe.products);
        for (size_t id = first; id < graph.node_count(); ++id)
          precisions.set(graph.node(id), graph.node(id).op == Op::BatchMatMul ? precisions.narrow : DType::I16);
        return result;
      }};
}

}  // namespace circlet
