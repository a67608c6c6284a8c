#include "passes/legalize/operands.h"

namespace circlet {

Expr data_of(const Match& m) {
  size_t operand = 0;
  while (operand + 1 < m.root().inputs.size() && !is_data_operand(m.root().op, operand)) ++operand;
  return m.input(operand);
}

std::vector<Expr> reapplied(const Match& m, const std::vector<Expr>& operands, const Attributes& attributes) {
  for (const Value* result : m.root().outputs) {
    const auto& parameters = result->type.quantization;
    require<Unsupported>(!parameters || !parameters->is_per_axis(), "it has a scale per channel");
  }
  return m.builder().add_like(m.root(), operands, attributes);
}

std::vector<Expr> on_converted(const Match& m, const Node& node, const std::function<Expr(Expr)>& convert) {
  std::vector<Expr> operands;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Expr operand = m.builder()(node.inputs[i]);
    operands.push_back(operand && is_data_operand(node.op, i) ? convert(operand) : operand);
  }
  return m.builder().add_many(node.op, operands, node.attributes);
}

Expr as_result(const Match& m, Expr y) {
  std::vector<Expr> sources = m.inputs();
  std::erase_if(sources, [](Expr source) { return !source; });
  Expr result;
  if (!try_input([&] { result = reshape(y, m.result().shape(), sources); })) return result;
  // An operand that has been rebuilt has other names for its unnamed dimensions than the result has.
  return reshape(y, info(m.root().op).infer ? infer_types(m.root().view())[0].shape : m.result().shape(), sources);
}

Ints axes_of(const Match& m) { return resolve_axes(m.input(1).ints(), m.input(0).rank()); }

Expr pointwise_conv(const Match& m, Expr image, Expr weights, Expr bias) {
  const Dim depth = image.dim(3), units = weights.shape().elements() / depth;
  const Attribute activation = attr::activation(m.root().attributes[attr::activation]);
  return m.builder().add(Op::Conv2D, {image, reshape(weights, {units, 1, 1, depth}), bias},
                         {attr::padding(Padding::Valid), attr::stride_h(1), attr::stride_w(1), activation});
}

Expr around(Expr x, int64_t axis) {
  const Shape& shape = x.shape();
  return reshape(x, {shape.part(0, axis).elements(), shape[axis], shape.part(axis + 1, x.rank()).elements()});
}

Expr filled(const Shape& shape, Expr value, Expr like) {
  return like.builder().add(Op::Fill, {sizes_of(like.builder(), shape, {like}), reshape(value, {})});
}

Shape table_shape(const Shape& shape, Expr indices) {
  const int64_t depth = indices.dim(-1).value();
  return {shape.part(0, depth).elements(), shape.part(depth, shape.rank()).elements()};
}

Expr counting(const Dim& count, Expr like) {
  Builder& builder = like.builder();
  const Expr limit = reshape(sizes_of(builder, {count}, {like}), {});
  return builder.add(Op::Range, {builder.scalar(0, DType::I32), limit, builder.scalar(1, DType::I32)});
}

Expr flat_positions(const Match& m, Expr indices, const Shape& shape) {
  const int64_t depth = indices.dim(-1).value();
  const Expr rows = reshape(cast(indices, DType::I32), {indices.shape().part(0, indices.rank() - 1).elements(), depth});
  if (depth == 1) return squeeze(rows, {1});
  Shape strides;
  for (int64_t axis = 0; axis < depth; ++axis) strides.push_back(shape.part(axis + 1, depth).elements());
  return reduce(Op::Sum, rows * sizes_of(m.builder(), strides, m.inputs()), {1}, false);
}

}  // namespace circlet
