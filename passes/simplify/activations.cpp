#include "passes/simplify/simplify.h"

namespace circlet {

Rule split_activation(std::vector<Op> ops) {
  return {"split_activation", any_node(std::move(ops)), [](const Match& m) -> Rewrite {
            const Node& node = m.root();
            const Activation activation = node.attributes[attr::activation];
            if (activation == Activation::None || node.is_quantized()) return {};
            const Attributes plain = node.attributes.with(attr::activation(Activation::None));
            return activate(m.builder().add(node.op, m.inputs(), plain), activation);
          }};
}

Rule fuse_activation(std::vector<Op> ops) {
  const Pattern producer = made_by(std::move(ops)).used_once();
  return {"fuse_activation", made_by({Op::Relu, Op::Relu6, Op::ReluN1To1}, {producer}), [=](const Match& m) -> Rewrite {
            if (m.result().dtype() != DType::F32) return {};
            Activation activation = m.root().op == Op::Relu ? Activation::Relu : Activation::Relu6;
            if (m.root().op == Op::ReluN1To1) activation = Activation::ReluN1To1;
            const Node& node = m.node(producer);
            std::vector<Expr> operands;
            for (const Value* input : node.inputs) operands.push_back(m.builder()(input));
            return m.builder().add(node.op, operands, node.attributes.with(attr::activation(activation)));
          }};
}

}  // namespace circlet
