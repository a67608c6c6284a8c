#include "ir/ops/window.h"
#include "passes/layout/permutations.h"
#include "passes/simplify/rounding.h"
#include "passes/simplify/simplify.h"

namespace circlet {
namespace {

Ints reduced_axes(const Node& node) {
  return resolve_axes(node.inputs[1]->constant->load().to_ints(), node.inputs[0]->type.shape.rank());
}

Rule compose_reductions() {
  const Pattern x = m_any(), inner = m_op(ops_with(Trait::Reduces), {x}).used_once();
  return {"compose_reductions", m_op(ops_with(Trait::Reduces), {inner}), [=](const Match& m) -> Rewrite {
            const Node& first = m.node(inner);
            if (first.op != m.root().op || (first.op == Op::Mean && !is_float(m[x].dtype()))) return {};
            if (is_float(m[x].dtype())) {
              // In another order, a product can overflow before it meets its small factors.
              if (first.op == Op::ReduceProd) return {};
              if (first.op == Op::Mean || first.op == Op::Sum) require_continuous_readers(m.result());
            }
            const Ints done = reduced_axes(first);
            const Ints left = first.attributes[attr::keep_dims] ? iota(0, m[x].rank()) : other_axes(done, m[x].rank());
            const Ints axes = concatenated(done, gathered(left, reduced_axes(m.root())));
            return reshape(reduce(first.op, m[x], axes, m.root().attributes[attr::keep_dims]), m.result().shape());
          }};
}

/// Reducing first leaves less to transpose, and often nothing.
Rule reduce_before_transpose() {
  const Pattern x = m_any(), perm = m_constant();
  return {"reduce_before_transpose", m_op(ops_with(Trait::Reduces), {m_transpose(x, perm).used_once()}),
          [=](const Match& m) -> Rewrite {
            const Ints kept = gathered(m[perm].ints(), other_axes(reduced_axes(m.root()), m[x].rank()));
            if (moves_data(kept, m[x].shape())) return {};
            const Ints axes = gathered(m[perm].ints(), reduced_axes(m.root()));
            return reshape(reduce(m.root().op, m[x], axes, m.root().attributes[attr::keep_dims]), m.result().shape());
          }};
}

Rule global_pool_to_mean() {
  const Pattern x = m_any();
  return {"global_pool_to_mean", m_op(Op::AveragePool2D, {x}), [=](const Match& m) -> Rewrite {
            const auto [down, across] = windows_of(m.root().view());
            const bool is_global = m.root().attributes[attr::padding] == Padding::Valid && m[x].dim(1) == down.size &&
                                   m[x].dim(2) == across.size;
            if (!is_global) return {};
            require_continuous_readers(m.result());
            return mean(m[x], {1, 2});
          }};
}

}  // namespace

Rules reduction_rules() { return {compose_reductions(), reduce_before_transpose(), global_pool_to_mean()}; }

}  // namespace circlet
