#include <algorithm>
#include <ranges>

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

/// The operand that a node only scales or converts, for its one reader. Null for any other node.
const Value* rescaled_operand(const Node& node) {
  const auto is_number = [](const Value* x) { return x->constant && x->constant->size() == 1; };
  if (!node.is_pure() || !node.output()->has_one_use() || node.attributes[attr::activation] != Activation::None)
    return nullptr;
  if (node.op == Op::Quantize || node.op == Op::Dequantize) {
    const bool has_one_scale = std::ranges::all_of(std::array{node.inputs[0], node.output()}, [](const Value* x) {
      return granularity_of(x->type) == Granularity::Tensor;
    });
    return has_one_scale ? node.inputs[0] : nullptr;
  }
  if (node.op == Op::Mul && is_number(node.inputs[0])) return node.inputs[1];
  return (node.op == Op::Mul || node.op == Op::Div) && is_number(node.inputs[1]) ? node.inputs[0] : nullptr;
}

/// An operand that is transposed, and then perhaps scaled or converted, is read through the adjoint flag.
Rule transpose_to_adjoint(size_t side) {
  return {"transpose_to_adjoint", m_any_op({Op::BatchMatMul}), [=](const Match& m) -> Rewrite {
            const Attributes& flags = m.root().attributes;
            // Beside constant weights it stays a TRANSPOSE, so that the product can be FULLY_CONNECTED.
            if (side == 0 && m.input(1).is_constant() && !flags[attr::adjoint_lhs]) return {};
            std::vector<const Node*> steps;
            const Node* source = m.root().inputs[side]->producer;
            for (; source && rescaled_operand(*source); source = rescaled_operand(*source)->producer)
              steps.push_back(source);
            if (!source || !is_unfused_transpose(*source) || source->output()->type.shape.rank() < 2) return {};
            const Expr x = m.inputs(*source)[0];
            const Ints unswapped = gathered(m.inputs(*source)[1].ints(), swap_of_last_two(x.rank()));
            if (moves_data(unswapped, x.shape())) return {};
            std::vector<Expr> inputs = m.inputs();
            inputs[side] = reshape(x, gathered(x.shape(), unswapped));
            for (const Node* step : std::views::reverse(steps)) {
              std::vector<Expr> operands{inputs[side]};
              for (const Value* number : step->inputs) {
                if (number != rescaled_operand(*step)) operands.push_back(m.builder()(number));
              }
              inputs[side] = m.builder().add_like(*step, operands, step->attributes)[0];
            }
            const Key<bool>& flag = side == 0 ? attr::adjoint_lhs : attr::adjoint_rhs;
            return m.builder().add_like(m.root(), inputs, flags.with(flag(!flags[flag])));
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
