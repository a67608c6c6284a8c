#include "passes/layout/permutations.h"
#include "passes/simplify/simplify.h"

namespace circlet {
namespace {

Ints swap_of_last_two(int64_t rank) { return move_axis(-1, -2, rank); }

Rule matmul_to_fully_connected() {
  const Pattern x = m_any(), weights = m_constant();
  return {"matmul_to_fully_connected", m_op(Op::BatchMatMul, {x, weights}), [=](const Match& m) -> Rewrite {
            const Attributes& flags = m.root().attributes;
            const Shape matrix = m[weights].shape().part(m[weights].rank() - 2, m[weights].rank());
            if (m[x].dtype() != DType::F32 || matrix.elements() != m[weights].shape().elements()) return {};
            if (flags[attr::adjoint_lhs]) return {};  // It would cost a TRANSPOSE.
            const Expr stored = reshape(m[weights], matrix);
            const Expr product = fully_connected(m[x], flags[attr::adjoint_rhs] ? stored : transpose(stored, {1, 0}));
            return reshape(product, m.result().shape());
          }};
}

/// An operand that is transposed, perhaps with a scalar factor in between, is read through the adjoint flag.
Rule transpose_to_adjoint(size_t side) {
  const Pattern x = m_any(), perm = m_constant(), factor = m_scalar();
  const Pattern swapped = m_transpose(x, perm);
  const Pattern scaled = m_op({Op::Mul, Op::Div}, {swapped, factor}).used_once();
  std::vector<Pattern> operands{m_any(), m_any()};
  operands[side] = m_either(swapped, scaled);
  return {"transpose_to_adjoint", m_op(Op::BatchMatMul, operands), [=](const Match& m) -> Rewrite {
            // Beside constant weights it stays a TRANSPOSE, so that the product can be FULLY_CONNECTED.
            if (m[x].rank() < 2 || (side == 0 && m.input(1).is_constant() && !m.root().attributes[attr::adjoint_lhs]))
              return {};
            const Ints unswapped = gathered(m[perm].ints(), swap_of_last_two(m[x].rank()));
            if (moves_data(unswapped, m[x].shape())) return {};
            std::vector<Expr> inputs = m.inputs();
            inputs[side] = reshape(m[x], gathered(m[x].shape(), unswapped));
            if (m[scaled]) inputs[side] = apply(m.node(scaled).op, inputs[side], m[factor]);
            const Key<bool>& flag = side == 0 ? attr::adjoint_lhs : attr::adjoint_rhs;
            const Attributes& flags = m.root().attributes;
            return m.builder().add(Op::BatchMatMul, inputs, flags.with(flag(!flags[flag])));
          }};
}

/// x @ w + b over rows that were flattened only for it, as Gemm needs them.
Rule unflatten_fully_connected() {
  const Pattern x = m_any(), rows = m_reshape(x);
  const Pattern product = m_op(Op::FullyConnected, {rows}).used_once();
  return {"unflatten_fully_connected", m_reshape(product), [=](const Match& m) -> Rewrite {
            const Node& node = m.node(product);
            const Expr weights = m.builder()(node.inputs[1]);
            const bool restores = m[x].rank() >= 2 && m[x].dim(-1) == weights.dim(1) &&
                                  m[x].shape().with({-1}, weights.dim(0)) == m.result().shape();
            return restores ? fully_connected(m[x], weights, m.builder()(node.input(2))) : Expr();
          }};
}

}  // namespace

Rules adjoint_rules() { return {transpose_to_adjoint(0), transpose_to_adjoint(1)}; }

Rules matmul_rules() {
  return concatenated(adjoint_rules(), {matmul_to_fully_connected(), unflatten_fully_connected()});
}

}  // namespace circlet
