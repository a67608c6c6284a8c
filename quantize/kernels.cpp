#include "quantize/kernels.h"

#include <algorithm>
#include <deque>
#include <tuple>

#include "ir/analysis/ranges.h"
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

bool takes_retyped(const Target& target, const Node& node, DType dtype, const LayerFormat* format = nullptr) {
  Retyped copy(node);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!is_float32(node.inputs[i])) continue;
    const Shape& shape = node.inputs[i]->type.shape;
    const OperandRole role = role_of(node.op, i);
    copy.set_operand(i, role == OperandRole::Weights
                            ? weights_type(format->weights, shape)
                            : unit_type(role == OperandRole::Bias ? format->bias : dtype, shape));
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (is_float32(node.outputs[i])) copy.set_result(i, unit_type(dtype, node.outputs[i]->type.shape));
  }
  return takes_types(target, copy.node());
}

/// A layer that lists none may have those of the target's scheme, or those of another layer.
std::vector<TypeSignature> signatures_of(const Target& target, Op layer) {
  if (!target.row(layer)) return {};
  if (!target.row(layer)->signatures.empty()) return target.row(layer)->signatures;
  std::vector<TypeSignature> signatures = target.scheme.signatures;
  for (const Op other : ops_with(OperandRole::Weights)) {
    if (target.row(other)) signatures = concatenated(std::move(signatures), target.row(other)->signatures);
  }
  std::erase_if(signatures,
                [&](const TypeSignature& each) { return each.data.without(target.row(layer)->types) != TypeSet(); });
  return signatures;
}

}  // namespace

std::pair<float, float> WeightFormat::codes() const {
  if (bit_width(dtype) == 4) return {-8, 7};
  const auto high = static_cast<float>(whole_numbers_of(unpacked(dtype)).high);
  return {dtype == DType::U8 ? 0 : -high, high};
}

bool is_float_computation(const Node& node) {
  return node.is_pure() && node.op != Op::Shape &&
         (std::ranges::any_of(node.inputs, is_float32) || std::ranges::any_of(node.outputs, is_float32));
}

bool joins_operands(const Node& node) {
  const auto is_data = [&](int64_t i) { return role_of(node.op, i) == OperandRole::Data; };
  return selects(node.op) && std::ranges::count_if(iota(0, std::ssize(node.inputs)), is_data) > 1;
}

std::vector<DType> activation_types(const Target& target) {
  std::vector<TypeSignature> signatures;
  for (const Op layer : ops_with(OperandRole::Weights))
    signatures = concatenated(std::move(signatures), signatures_of(target, layer));
  std::vector<DType> dtypes;
  for (const TypeSignature& signature : signatures.empty() ? target.scheme.signatures : signatures) {
    const std::optional<DType> dtype = signature.data.quantized_dtype();
    if (dtype && std::ranges::count(dtypes, *dtype) == 0) dtypes.push_back(*dtype);
  }
  return dtypes;
}

void require_activation_type(const Target& target, DType dtype) {
  const std::vector<DType> dtypes = activation_types(target);
  std::vector<std::string> names;
  std::ranges::transform(dtypes, std::back_inserter(names), long_name);
  require<Unsupported>(std::ranges::count(dtypes, dtype) > 0, "target {} does not compute in {}{}{}", target.name,
                       long_name(dtype), names.empty() ? "" : ": use ", fmt::join(names, " or "));
}

Target with_weights_of(Target target, DType activations, DType weights) {
  const auto has_others = [&](const TypeSignature& each) {
    return each.data.quantized_dtype() == activations && each.weights.quantized_dtype() != weights;
  };
  bool has_any = false;
  for (const Op layer : ops_with(OperandRole::Weights)) {
    const auto is_wanted = [&](const LayerFormat& each) { return each.weights.dtype == weights; };
    if (std::ranges::none_of(layer_formats(target, layer, activations), is_wanted)) continue;
    has_any = true;
    std::erase_if(target.operators.at(layer).signatures, has_others);
  }
  require<Unsupported>(has_any, "--weights: target {} has no layer with weights of {} beside activations of {}",
                       target.name, long_name(weights), long_name(activations));
  return target;
}

std::vector<LayerFormat> layer_formats(const Target& target, Op op, DType dtype) {
  std::vector<LayerFormat> formats;
  for (const TypeSignature& each : signatures_of(target, op)) {
    const std::optional<DType> weights = each.weights.quantized_dtype();
    if (each.data.quantized_dtype() == dtype && weights && each.granularity != Granularity::Block)
      formats.push_back({{*weights, each.granularity}, each.bias.quantized_dtype().value_or(bias_dtype(dtype))});
  }
  std::ranges::sort(formats, std::greater(), [](const LayerFormat& each) {
    return std::tuple(bit_width(each.weights.dtype), each.weights.granularity, bit_width(each.bias),
                      each.weights.dtype);
  });
  return formats;
}

std::optional<LayerFormat> layer_format(const Target& target, const Node& layer, DType dtype) {
  const Value* bias = layer.input(bias_operand(layer.op));
  if (!layer.inputs[weights_operand(layer.op)]->constant || (bias && !bias->constant)) return std::nullopt;
  for (const LayerFormat& format : layer_formats(target, layer.op, dtype)) {
    if (takes_retyped(target, layer, dtype, &format)) return format;
  }
  return std::nullopt;
}

bool takes_integers(const Target& target, const Node& node, DType dtype) {
  if (weights_spec(node.op)) return layer_format(target, node, dtype).has_value();
  // Whole numbers are quantized already, with the scale 1. Otherwise CAST would ignore the scale.
  if (node.op == Op::Cast) return !is_float(node.inputs[0]->type.dtype) && takes_retyped(target, node, dtype);
  if (info(node.op).quantization == QuantizationRule::Unscaled || node.op == Op::Quantize || node.op == Op::Dequantize)
    return false;
  return takes_retyped(target, node, dtype);
}

bool takes_weights(const Target& target, const Node& node, size_t operand, const WeightFormat& format) {
  Retyped copy(node);
  copy.set_operand(operand, weights_type(format, node.inputs[operand]->type.shape));
  return takes_types(target, copy.node());
}

bool takes_conversion(const Target& target, DType from, DType to) {
  const Value input{.type = unit_type(from)}, result{.type = unit_type(to)};
  return !find_violation(target, Node{.op = Op::Quantize, .inputs = {&input}, .outputs = {&result}});
}

}  // namespace circlet::quantizer
