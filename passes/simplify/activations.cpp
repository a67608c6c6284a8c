#include "passes/simplify/simplify.h"

namespace circlet {

std::vector<Op> fusible_activations() { return {Op::Relu, Op::Relu6, Op::ReluN1To1}; }

Activation as_activation(Op op) {
  if (op == Op::Relu) return Activation::Relu;
  return op == Op::Relu6 ? Activation::Relu6 : Activation::ReluN1To1;
}

Rule split_activation(std::vector<Op> ops) {
  return {"split_activation", m_any_op(std::move(ops)), [](const Match& m) -> Rewrite {
            const Node& node = m.root();
            const Activation activation = node.attributes[attr::activation];
            if (activation == Activation::None || node.is_quantized()) return {};
            const Attributes plain = node.attributes.with(attr::activation(Activation::None));
            return activate(m.builder().add(node.op, m.inputs(), plain), activation);
          }};
}

Rule fuse_activation(std::vector<Op> ops) {
  const Pattern producer = m_op(std::move(ops)).used_once();
  return {"fuse_activation", m_op(fusible_activations(), {producer}), [=](const Match& m) -> Rewrite {
            if (m.result().dtype() != DType::F32) return {};
            const Node& node = m.node(producer);
            const Attribute fused = attr::activation(as_activation(m.root().op));
            return m.builder().add(node.op, m.inputs(node), node.attributes.with(fused));
          }};
}

}  // namespace circlet
