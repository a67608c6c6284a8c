#include "passes/layout/permutations.h"
#include "passes/simplify/simplify.h"

namespace circlet {
namespace {

Rule squeeze_to_reshape() {
  const Pattern x = m_any();
  return {"squeeze_to_reshape", m_op({Op::Squeeze, Op::ExpandDims}, {x}),
          [=](const Match& m) -> Rewrite { return reshape(m[x], m.result().shape()); }};
}

Rule remove_idle_reshape() {
  const Pattern x = m_any();
  return {"remove_idle_reshape", m_reshape(x),
          [=](const Match& m) -> Rewrite { return m[x].shape() == m.result().shape() ? m[x] : Expr(); }};
}

Rule compose_reshapes() {
  const Pattern x = m_any(), shape = m_any();
  return {"compose_reshapes", m_op(Op::Reshape, {m_reshape(x), shape}),
          [=](const Match& m) -> Rewrite { return m.builder().add(Op::Reshape, {m[x], m[shape]}); }};
}

/// A shape that is computed at run time is often a constant with one -1.
Rule fold_reshape_operand() {
  const Pattern x = m_any(), computed = m_any_op();
  return {"fold_reshape_operand", m_op(Op::Reshape, {x, computed}), [=](const Match& m) -> Rewrite {
            const Expr result = reshape(m[x], m.result().shape());
            const bool simpler =
                result.value() == m[x].value() || result.is_constant() || result.value()->producer->inputs[1]->constant;
            return simpler ? result : Expr();
          }};
}

Rule compose_transposes() {
  const Pattern x = m_any(), first = m_constant(), second = m_constant();
  return {"compose_transposes", m_transpose(m_transpose(x, first), second),
          [=](const Match& m) -> Rewrite { return transpose(m[x], gathered(m[first].ints(), m[second].ints())); }};
}

/// Moving axes of size 1 moves no data.
Rule transpose_to_reshape() {
  const Pattern x = m_any(), perm = m_constant();
  return {"transpose_to_reshape", m_transpose(x, perm), [=](const Match& m) -> Rewrite {
            return moves_data(m[perm].ints(), m[x].shape()) ? Expr() : reshape(m[x], m.result().shape());
          }};
}

}  // namespace

Rules reshape_rules() {
  return {squeeze_to_reshape(),   remove_idle_reshape(), compose_reshapes(),
          fold_reshape_operand(), compose_transposes(),  transpose_to_reshape()};
}

}  // namespace circlet
