// A BATCH_MATMUL that needs 16 bits, on a target that has only 8. In attention, one scale cannot serve all heads, and
// most probabilities lie below the first code.

#include "passes/quantize/quantize.h"
#include "passes/quantize/state.h"

namespace circlet {
namespace {

bool has_many_probabilities(const Value* x, int64_t few) {
  while (x->producer && (x->producer->op == Op::Reshape || x->producer->op == Op::Transpose))
    x = x->producer->inputs[0];
  return x->producer && x->producer->op == Op::Softmax && x->type.shape.back().value() > few;
}

/// Empty if it has only one head and no such probabilities.
Expr refined_product(const Match& m, const quantizer::Recipe::Products& recipe) {
  const Expr lhs = m.input(0), rhs = m.input(1);
  const auto heads_of = [](Expr x) { return x.rank() < 3 ? 1 : x.dim(-3).value(); };
  const int64_t heads = heads_of(lhs) == heads_of(rhs) && heads_of(lhs) <= recipe.max_heads ? heads_of(lhs) : 1;
  const auto by_head = [&](Expr x) { return heads > 1 ? split(x, x.rank() - 3, heads) : std::vector{x}; };
  const auto times_rhs = [&, rights = by_head(rhs)](Expr x) {
    std::vector<Expr> parts = by_head(x);
    for (int64_t i = 0; i < heads; ++i)
      parts[i] = m.builder().add(Op::BatchMatMul, {parts[i], rights[i]}, m.root().attributes);
    return heads > 1 ? concat(parts, m.result().rank() - 3) : parts[0];
  };
  if (!has_many_probabilities(lhs.value(), recipe.few_probabilities)) return heads > 1 ? times_rhs(lhs) : Expr();

  // p = min(p / t, 1) * t + max(p - t, 0), and only a few in a row can exceed t.
  const double t = recipe.small_probability;
  const auto activated = [&](Op op, double number, Activation activation) {
    return m.builder().add(op, {lhs, m.builder().scalar(number)}, {attr::activation(activation)});
  };
  const Expr of_small = times_rhs(activated(Op::Mul, 1 / t, Activation::ReluN1To1)) * t;
  return of_small + times_rhs(activated(Op::Add, -t, Activation::Relu));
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
        const Expr result = refined_product(m, state->recipe.products);
        for (size_t id = first; id < graph.node_count(); ++id)
          precisions.set(graph.node(id), graph.node(id).op == Op::BatchMatMul ? precisions.narrow : DType::I16);
        return result;
      }};
}

}  // namespace circlet
