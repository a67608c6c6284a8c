// What the interpreter runs best as one kernel. No file can hold these operators.
#include <cmath>

#include "passes/simplify/simplify.h"

namespace circlet {
namespace {

bool is_plain_float32(const Value& value) { return value.type.dtype == DType::F32 && !value.type.quantization; }

Rule fuse_swish() {
  const Pattern x = m_any().where(is_plain_float32);
  return {"fuse_swish", x * m_op(Op::Logistic, {x}).used_once(),
          [=](const Match& m) -> Rewrite { return apply(Op::Swish, m[x]); }};
}

/// MobileNet widens its images by a 1x1 convolution just before each depthwise one. Large ones would leave the cache.
Rule fuse_expansion() {
  const Pattern x = m_any().where(is_plain_float32), widening = m_constant().where(is_plain_float32),
                first_bias = m_constant(), taps = m_constant().where(is_plain_float32), second_bias = m_constant();
  const Pattern wide = m_op(Op::Conv2D, {x, widening, first_bias}).used_once();
  const Pattern activated = m_op(fusible_activations(), {wide}).used_once();
  return {"fuse_expansion", m_op(Op::DepthwiseConv2D, {m_either(activated, wide), taps, second_bias}),
          [=](const Match& m) -> Rewrite {
            constexpr int64_t cached_bytes = 512 << 10;
            const Attributes &first = m.node(wide).attributes, &second = m.root().attributes;
            const bool is_pointwise = m[widening].shape().part(1, 4) == Shape{1, 1, m[x].dim(3)} &&
                                      first[attr::stride_h] == 1 && first[attr::stride_w] == 1;
            if (!is_pointwise || second[attr::depth_multiplier] != 1 || nominal_bytes(m[wide].type()) <= cached_bytes)
              return {};
            const Activation inner = m[activated] ? as_activation(m.node(activated).op) : Activation::None;
            return m.builder().add(Op::ExpandedDepthwise, {m[x], m[taps], m[second_bias], m[widening], m[first_bias]},
                                   second.with(attr::inner_activation(inner)));
          }};
}

}  // namespace

Rule fuse_attention() {
  const Pattern queries = m_any().where(is_plain_float32), keys = m_any(), values = m_any(), factor = m_scalar(),
                mask = m_any();
  const Pattern scores = m_op(Op::BatchMatMul, {queries, keys}).used_once();
  const Pattern scaled = m_op({Op::Mul, Op::Div}, {scores, factor}).used_once();
  const Pattern unmasked = m_either(scaled, scores);
  const Pattern weights = m_op(Op::Softmax, {m_either((unmasked + mask).used_once(), unmasked)}).used_once();
  return {"fuse_attention", m_op(Op::BatchMatMul, {weights, values}), [=](const Match& m) -> Rewrite {
            const Attributes &first = m.node(scores).attributes, &second = m.root().attributes;
            if (first[attr::adjoint_lhs] || second[attr::adjoint_lhs] || second[attr::adjoint_rhs]) return {};
            if (m.node(weights).attributes[attr::beta] != 1 || m[weights].shape() != m[scores].shape()) return {};
            double beta = m[scaled] ? m[factor].scalar() : 1;
            if (m[scaled] && m.node(scaled).op == Op::Div) beta = 1 / beta;
            if (!std::isnormal(static_cast<float>(beta))) return {};
            return m.builder().add(Op::Attention, {m[queries], m[keys], m[values], m[mask]},
                                   {attr::adjoint_rhs(first[attr::adjoint_rhs]), attr::beta(static_cast<float>(beta))});
          }};
}

Rules interpreter_fusion_rules() {
  return concatenated(gelu_rules(), {fuse_swish(), fuse_attention(), fuse_expansion()});
}

}  // namespace circlet
