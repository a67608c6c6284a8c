// Removes RESHAPEs and TRANSPOSEs around an operator that does not need them.

#include "passes/engine/algebra.h"
#include "passes/layout/permutations.h"
#include "passes/simplify/simplify.h"

namespace circlet {
namespace {

Shape batch_of(Expr x) { return x.shape().part(0, x.rank() - 2); }
Shape matrix_of(Expr x) { return x.shape().part(x.rank() - 2, x.rank()); }

/// PyTorch multiplies matrices in one batch axis, and BATCH_MATMUL takes two on every runtime.
Rule unflatten_matmul() {
  const Pattern a = m_any(), b = m_any(), lhs = m_reshape(a).used_once(), rhs = m_reshape(b);
  return {"unflatten_matmul", m_op(Op::BatchMatMul, {lhs, rhs}), [=](const Match& m) -> Rewrite {
            if (m[a].rank() != 4 || m[lhs].rank() != 3 || matrix_of(m[a]) != matrix_of(m[lhs])) return {};
            if (batch_of(m[lhs]) != batch_of(m[rhs]) || !m.result().shape().is_static()) return {};
            const Expr other = reshape(m[b], concatenated(batch_of(m[a]), matrix_of(m[rhs])));
            return reshape(m.builder().add(Op::BatchMatMul, {m[a], other}, m.root().attributes), m.result().shape());
          }};
}

/// An elementwise operator on one tensor and scalars does not care about the shape.
Rule elementwise_between_reshapes() {
  const Pattern step = m_op(ops_with(Trait::Elementwise)).used_once();
  return {"elementwise_between_reshapes", m_reshape(step), [=](const Match& m) -> Rewrite {
            const Expr result = before_reshape(m.node(step), m.builder());
            return result ? m.builder().add(Op::Reshape, {result, m.input(1)}) : Expr();
          }};
}

Rule transposes_across_reshape() {
  const Pattern x = m_any(), first = m_constant(), second = m_constant();
  const Pattern before = m_transpose(x, first).used_once(), between = m_reshape(before).used_once();
  return {"transposes_across_reshape", m_transpose(between, second), [=](const Match& m) -> Rewrite {
            const auto undone =
                permutation_across_reshape(inverse(m[first].ints()), m[before].shape(), m[between].shape());
            if (!undone) return {};
            const Expr untransposed = reshape(m[x], gathered(m[between].shape(), *undone));
            return transpose(untransposed, gathered(inverse(*undone), m[second].ints()));
          }};
}

}  // namespace

Expr before_reshape(const Node& node, Builder& builder) {
  std::vector<Expr> operands;
  int reshapes = 0;
  for (const Value* input : node.inputs) {
    if (input->constant && input->constant->size() == 1) {
      operands.push_back(reshape(builder(input), {}));
      continue;
    }
    const Node* moved = defining_op(input, Op::Reshape);
    if (!moved || ++reshapes > 1) return {};
    operands.push_back(builder(moved->inputs[0]));
  }
  const bool broadcasts = node.op != Op::Select && node.op != Op::Prelu;
  return reshapes == 1 && broadcasts ? builder.add(node.op, operands, node.attributes) : Expr();
}

Rules redundant_reshape_rules() {
  return {unflatten_matmul(), elementwise_between_reshapes(), transposes_across_reshape(), join_adjacent_slices()};
}

}  // namespace circlet
