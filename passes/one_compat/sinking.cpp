#include <algorithm>

#include "passes/engine/algebra.h"
#include "passes/layout/permutations.h"
#include "passes/one_compat/rules.h"
#include "passes/simplify/rounding.h"
#include "passes/simplify/simplify.h"
#include "passes/simplify/weights.h"

namespace circlet {
namespace {

Rule sink_reshape() {
  return {"sink_reshape", m_op(ops_with(Trait::Elementwise)), [](const Match& m) -> Rewrite {
            const Expr result = before_reshape(m.root(), m.builder());
            return result ? reshape(result, m.result().shape()) : Expr();
          }};
}

/// Past an elementwise operator whose other operands are constant or transposed alike.
Rule sink_transpose() {
  return {"sink_transpose", m_op(ops_with(Trait::Elementwise)), [](const Match& m) -> Rewrite {
            Ints perm;
            for (const Value* input : m.root().inputs) {
              if (input->constant) continue;
              const Node* moved = defining_op(input, Op::Transpose);
              if (!moved || input->type.shape.rank() != m.result().rank()) return {};
              const Ints own = m.builder()(moved->inputs[1]).ints();
              if (!perm.empty() && perm != own) return {};
              perm = own;
            }
            if (perm.empty() || m.root().op == Op::Select) return {};
            std::vector<Expr> operands = m.inputs();
            for (Expr& operand : operands) {
              operand = operand.is_constant() ? in_layout(operand, inverse(perm))
                                              : m.builder()(operand.value()->producer->inputs[0]);
            }
            return transpose(m.builder().add(m.root().op, operands, m.root().attributes), perm);
          }};
}

Rule sink_transpose_past_pad() {
  const Pattern x = m_any(), perm = m_constant(), table = m_constant();
  return {"sink_transpose_past_pad", m_op({Op::Pad, Op::PadV2}, {m_transpose(x, perm), table}),
          [=](const Match& m) -> Rewrite {
            std::vector<Expr> operands = m.inputs();
            operands[0] = m[x];
            operands[1] = pad_table(m.builder(), pads_before(m[table].ints(), m[perm].ints()));
            return transpose(m.builder().add(m.root().op, operands), m[perm].ints());
          }};
}

/// relu(x * scale + shift) = relu(x + shift / scale) * scale, and a layer can absorb that last factor.
Rule scale_through_relu() {
  const Pattern x = m_any(), scale = m_constant(), shift = m_constant(), scaled = (x * scale).used_once();
  const Pattern rectified = m_op(Op::Relu, {m_either((scaled + shift).used_once(), scaled)}).used_once();
  return {"scale_through_relu", m_op({Op::Conv2D, Op::DepthwiseConv2D}, {rectified}), [=](const Match& m) -> Rewrite {
            std::optional<LinearOp> linear = LinearOp::of(m.root(), m.builder());
            if (!linear || !linear->can_prepend(false) || m[x].shape() != m[rectified].shape()) return {};
            // Near 0, the shift could leave the range of float32.
            const auto is_positive = [](double factor) { return factor > 1e-12; };
            if (!LinearOp::is_per_channel(m[scale].shape(), m[x].shape()) ||
                !std::ranges::all_of(m[scale].tensor().to_doubles(), is_positive))
              return {};
            linear->prepend(m[scale], {});
            return linear->build(relu(m[shift] ? m[x] + m[shift] / m[scale] : m[x]));
          }};
}

Rule scale_into_rms_norm() {
  const Pattern x = m_any(), gamma = m_constant(), norm = m_op(Op::RmsNorm, {x, gamma}).used_once(),
                scale = m_constant();
  return {"scale_into_rms_norm", norm * scale, [=](const Match& m) -> Rewrite {
            if (!LinearOp::is_per_channel(m[scale].shape(), m[x].shape())) return {};
            require_moderate(m[gamma]);
            require_moderate(m[scale]);
            const Expr merged = m[gamma] * reshape(m[scale], {m[scale].shape().elements()});
            return m.builder().add(Op::RmsNorm, {m[x], merged}, m.node(norm).attributes);
          }};
}

}  // namespace

Rules sinking_rules() {
  return {sink_reshape(), sink_transpose(), sink_transpose_past_pad(), scale_through_relu(), scale_into_rms_norm()};
}

}  // namespace circlet
