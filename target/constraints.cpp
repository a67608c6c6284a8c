#include "target/constraints.h"

#include <algorithm>

#include "ir/analysis/constants.h"
#include "support/text.h"

namespace circlet {
namespace {

bool lacks_flat_bias(const Node& node) {
  const Value* bias = node.input(bias_operand(node.op));
  return bias ? bias->type.shape.rank() != 1 : node.op != Op::FullyConnected;
}

bool has_wide_index(const Node& node) {
  return std::ranges::any_of(iota(0, std::ssize(node.inputs)), [&](int64_t i) { return is_wide_index(node, i); });
}

bool has_unsafe_activation(const Node& node) {
  const Activation activation = node.attributes[attr::activation];
  if (activation == Activation::None) return false;
  return !has(node.op, Trait::Activates) || activation == Activation::Tanh || activation == Activation::SignBit;
}

bool has_negative_axis(const Node& node) { return node.attributes[attr::axis] < 0; }

bool reverses_several_axes(const Node& node) { return node.inputs[1]->type.shape != Shape{1}; }

bool has_flat_condition(const Node& node) {
  return node.inputs[0]->type.shape.rank() == 1 && node.output()->type.shape.rank() > 1;
}

bool slope_widens(const Node& node) { return !fits_in(node.inputs[1]->type.shape, node.inputs[0]->type.shape); }

bool is_empty_data(const Node& node, size_t operand) {
  return is_data_operand(node.op, operand) && is_empty_tensor(node.inputs[operand]);
}

bool touches_empty_tensor(const Node& node) {
  return std::ranges::any_of(node.outputs, is_empty_tensor) ||
         std::ranges::any_of(iota(0, std::ssize(node.inputs)), [&](int64_t i) { return is_empty_data(node, i); });
}

bool has_constant_lhs(const Node& node) { return node.inputs[0]->constant.has_value(); }

bool drops_odd_axes(const Node& node) {
  if (node.attributes[attr::keep_dims] || node.inputs[0]->type.shape.rank() != 4) return false;
  const Ints axes = resolve_axes(constant_ints(*node.inputs[1]).value_or(Ints()), 4);
  return axes != Ints{1, 2} && axes != Ints{3};
}

bool has_dynamic_shape(const Node& node) {
  return !node.inputs[0]->type.shape.is_static() || !node.output()->type.shape.is_static();
}

bool divides_by_zero(const Node& node) {
  const std::optional<Constant>& divisor = node.inputs[1]->constant;
  return divisor && std::ranges::count(divisor->load().to_doubles(), 0.0) > 0;
}

bool quantizes_floats_to_int8(const Node& node) {
  return node.inputs[0]->type.dtype == DType::F32 && node.output()->type.dtype == DType::I8;
}

bool requantizes_oddly(const Node& node) {
  const DType from = node.inputs[0]->type.dtype, to = node.output()->type.dtype;
  return from != DType::F32 && (from == to || byte_width(from) != 1 || byte_width(to) != 1);
}

bool reads_several_scales(const Node& node) {
  const auto& quantization = node.inputs[0]->type.quantization;
  return quantization && quantization->is_per_axis();
}

}  // namespace

std::span<const Constraint> all_constraints() {
  using enum Op;
  static const std::vector<Constraint> constraints{
      {"bias_of_rank_1", ops_with(OperandRole::Weights), "it without a bias of rank 1", lacks_flat_bias},
      {"int32_indices", {}, "dimensions or axes that are not int32", has_wide_index},
      {"common_fused_activations", {}, "this fused activation", has_unsafe_activation},
      {"gather_axis_not_negative", {Gather}, "a negative axis", has_negative_axis},
      {"reverse_one_axis", {Reverse}, "it along several axes", reverses_several_axes},
      // ONE reads a 0 in a new shape as "the dimension of the input".
      {"no_empty_reshape", {Reshape}, "an empty tensor", touches_empty_tensor},
      // ONE's interpreter may apply it along the first axis.
      {"no_condition_of_rank_1", {SelectV2}, "a condition of rank 1", has_flat_condition},
      {"prelu_keeps_shape", {Prelu}, "a slope that widens its input", slope_widens},
      {"no_empty_tensors", {}, "an empty tensor", touches_empty_tensor},
      {"no_constant_matmul_lhs", {BatchMatMul}, "a constant on the left", has_constant_lhs},
      {"reductions_keep_dims", {Mean, Sum, ReduceMax, ReduceProd, ReduceAny}, "it without keep_dims", drops_odd_axes},
      {"some_static_shapes", {LogSoftmax, DepthToSpace, TopK, Rope}, "it with a dynamic dimension", has_dynamic_shape},
      {"no_division_by_zero", {Div}, "a division by zero", divides_by_zero},
      {"no_quantize_to_int8", {Quantize}, "it from floats to int8", quantizes_floats_to_int8},
      {"requantize_only_sign", {Quantize}, "it between these integer types", requantizes_oddly},
      {"dequantize_per_tensor", {Dequantize}, "it with a scale for each channel", reads_several_scales},
  };
  return constraints;
}

const Constraint& constraint_named(std::string_view name) {
  std::vector<std::string_view> names;
  for (const Constraint& constraint : all_constraints()) {
    if (constraint.name == name) return constraint;
    names.push_back(constraint.name);
  }
  fail("there is no constraint {}{}", quote(name), did_you_mean(name, names));
}

bool is_wide_index(const Node& node, size_t operand) {
  if (!node.input(operand) || is_data_operand(node.op, operand)) return false;
  const DType dtype = node.inputs[operand]->type.dtype;
  return is_integer(dtype) && dtype != DType::I32 && !(node.op == Op::Gather && dtype == DType::I64);
}

}  // namespace circlet
