#include <algorithm>

#include "passes/legalize/decompose/table.h"
#include "passes/one_compat/rules.h"
#include "passes/simplify/rounding.h"
#include "passes/simplify/simplify.h"
#include "passes/simplify/weights.h"

namespace circlet {
namespace {

Rule expand_constant() {
  return {"expand_constant", m_op({Op::Add, Op::Sub, Op::Mul, Op::Div}), [](const Match& m) -> Rewrite {
            std::vector<Expr> operands = m.inputs();
            const Shape& shape = m.result().shape();
            const auto small =
                std::ranges::find_if(operands, [&](Expr x) { return x.is_constant() && x.shape() != shape; });
            if (small == operands.end()) return {};
            *small = broadcast_to(*small, shape.extents());
            if (!small->is_constant()) return decline("to expand a constant: the model would grow too much");
            return m.builder().add(m.root().op, operands, m.root().attributes);
          }};
}

Rule affine_to_depthwise_conv() {
  const Pattern x = m_any(), scale = m_constant(), shift = m_constant();
  return {
      "affine_to_depthwise_conv", (x * scale).used_once() + shift, [=](const Match& m) -> Rewrite {
        const auto is_per_channel = [&](Expr parameter) {
          return LinearOp::is_per_channel(parameter.shape(), m[x].shape());
        };
        if (m[x].dtype() != DType::F32 || m[x].rank() != 4 || !is_per_channel(m[scale]) || !is_per_channel(m[shift]))
          return {};
        require_continuous_readers(m.result());  // A convolution may round the product and the sum as one.
        const Ints pixel{1, 1, 1, m[x].dim(3).value()};
        return m.builder().add(
            Op::DepthwiseConv2D,
            {m[x], broadcast_to(m[scale], pixel), reshape(broadcast_to(m[shift], pixel), {pixel[3]})},
            {attr::padding(Padding::Valid), attr::stride_h(1), attr::stride_w(1), attr::depth_multiplier(1)});
      }};
}

Rule subtract_by_adding() {
  const Pattern x = m_any(), subtracted = m_constant();
  return {"subtract_by_adding", x - subtracted,
          [=](const Match& m) -> Rewrite { return is_float(m[x].dtype()) ? m[x] + -m[subtracted] : Expr(); }};
}

Rule divide_by_rsqrt() {
  const Pattern a = m_any(), b = m_any();
  return {"divide_by_rsqrt", a / m_op(Op::Sqrt, {b}), [=](const Match& m) -> Rewrite {
            require_continuous_readers(m.result());
            return m[a] * rsqrt(m[b]);
          }};
}

Rule fully_connected_to_matmul() {
  const Pattern x = m_any(), weights = m_any().where([](const Value& value) {
    return !value.constant && !(value.producer && value.producer->op == Op::Dequantize);
  });
  return {"fully_connected_to_matmul", m_op(Op::FullyConnected, {x, weights}), [=](const Match& m) -> Rewrite {
            if (m.result().rank() < 2) return {};
            const Expr rows = reshape(m[x], m.result().shape().with({-1}, m[weights].dim(1)));
            const Node* moved = m[weights].value()->producer;
            const bool is_transposed =
                moved && moved->op == Op::Transpose && m.builder()(moved->inputs[1]).ints() == Ints{1, 0};
            const Expr rhs = is_transposed ? m.builder()(moved->inputs[0]) : m[weights];
            return affine(matmul(rows, rhs, false, !is_transposed), {}, m.input(2));
          }};
}

Rule even_split() {
  return {"even_split", m_op(Op::SplitV), [](const Match& m) -> Rewrite {
            const std::vector<const Value*>& parts = m.root().outputs;
            const auto is_as_first = [&](const Value* part) { return part->type == parts[0]->type; };
            if (!std::ranges::all_of(parts, is_as_first)) return {};
            return m.builder().add_many(Op::Split, {m.input(2), m.input(0)}, {attr::num_splits(std::ssize(parts))});
          }};
}

}  // namespace

Rules default_one_rules(const PipelineOptions& options) {
  if (options.one_flags.contains("exp_disable_sep_transposeconv_actfunc")) return {};
  return {split_activation({Op::TransposeConv})};
}

Rules substitution_rules() {
  return {decomposition_named("hard_swish_by_relu6"),
          decomposition_named("softmax_by_exp"),
          affine_to_depthwise_conv(),
          subtract_by_adding(),
          divide_by_rsqrt(),
          fully_connected_to_matmul(),
          even_split(),
          fuse_rope(),
          expand_constant()};
}

}  // namespace circlet
