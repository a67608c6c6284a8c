#include "quantize/scheme.h"

#include <algorithm>
#include <deque>

#include "ir/types/packing.h"
#include "target/legality.h"

namespace circlet::quantizer {
namespace {

bool is_float32(const Value* value) { return value && value->type.dtype == DType::F32; }

Type unit_type(DType dtype, const Shape& shape = {}) { return {dtype, shape, shared({{1}, {0}})}; }

Type weights_type(const WeightFormat& format, const Shape& shape) {
  const size_t scales = format.granularity == Granularity::Tensor ? 1 : 2;
  return {format.dtype, shape,
          shared({std::vector<float>(scales, 1), Ints(scales), 0,
                  format.granularity == Granularity::Block ? ggml_block_size : 0})};
}

/// A node whose tensors can be given other types.
class Retyped {
 public:
  explicit Retyped(const Node& original) : node_(original) {}

  void set_operand(size_t operand, Type type) {
    node_.inputs[operand] = retyped(*node_.inputs[operand], std::move(type));
  }
  void set_result(size_t result, Type type) {
    node_.outputs[result] = retyped(*node_.outputs[result], std::move(type));
  }
  const Node& node() const { return node_; }

 private:
  const Value* retyped(const Value& value, Type type) {
    return &values_.emplace_back(
        Value{.type = std::move(type), .constant = value.constant, .producer = value.producer});
  }

  Node node_;
  std::deque<Value> values_;
};

bool takes_types(const Target& target, const Node& node, DType dtype, const std::optional<WeightFormat>& weights) {
  Retyped probe(node);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!is_float32(node.inputs[i])) continue;
    const Shape& shape = node.inputs[i]->type.shape;
    const OperandRole role = role_of(node.op, i);
    probe.set_operand(i, role == OperandRole::Weights
                             ? weights_type(*weights, shape)
                             : unit_type(role == OperandRole::Bias ? bias_dtype(dtype) : dtype, shape));
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    Type type = unit_type(dtype, node.outputs[i]->type.shape);
    if (info(node.op).quantization == QuantizationRule::FixedRange)
      type.quantization = shared(fixed_quantization(node.op, dtype, target.scheme));
    if (is_float32(node.outputs[i])) probe.set_result(i, type);
  }
  return !find_violation(target, probe.node());
}

}  // namespace

bool is_float_computation(const Node& node) {
  return node.is_pure() && node.op != Op::Shape &&
         (std::ranges::any_of(node.inputs, is_float32) || std::ranges::any_of(node.outputs, is_float32));
}

bool takes_integers(const Target& target, const Node& node, DType dtype) {
  if (weights_spec(node.op)) return weight_format(target, node, dtype).has_value();
  // Whole numbers are quantized already, with the scale 1. Otherwise CAST would ignore the scale.
  if (node.op == Op::Cast) return !is_float(node.inputs[0]->type.dtype) && takes_types(target, node, dtype, {});
  if (info(node.op).quantization == QuantizationRule::Unscaled || node.op == Op::Quantize || node.op == Op::Dequantize)
    return false;
  if (has(node.op, Trait::Normalizes)) return target.row(node.op) && target.row(node.op)->types.has(unit_type(dtype));
  return takes_types(target, node, dtype, {});
}

std::optional<WeightFormat> weight_format(const Target& target, const Node& layer, DType dtype) {
  const Value* bias = layer.input(bias_operand(layer.op));
  if (!layer.inputs[weights_operand(layer.op)]->constant || (bias && !bias->constant)) return std::nullopt;
  const DType weights = dtype == DType::I16 && target.scheme == QuantizationScheme::Litert ? DType::I8 : dtype;
  for (const Granularity granularity : {Granularity::Channel, Granularity::Tensor}) {
    if (const WeightFormat format{weights, granularity}; takes_types(target, layer, dtype, format)) return format;
  }
  return std::nullopt;
}

bool takes_weights(const Target& target, const Node& node, size_t operand, const WeightFormat& format) {
  Retyped probe(node);
  probe.set_operand(operand, weights_type(format, node.inputs[operand]->type.shape));
  // Legalization runs again, and mends a form.
  const std::optional<Violation> violation = find_violation(target, probe.node());
  return !violation || violation->kind > Violation::Kind::Type;
}

bool takes_conversion(const Target& target, DType from, DType to) {
  const Value input{.type = unit_type(from)}, result{.type = unit_type(to)};
  return !find_violation(target, Node{.op = Op::Quantize, .inputs = {&input}, .outputs = {&result}});
}

}  // namespace circlet::quantizer
