#include "interpreter/integer/kernels.h"

#include "ir/analysis/ranges.h"

namespace circlet::integer {
namespace {

Preparation* integer_preparation_for(Op op) {
  if (weights_spec(op) || op == Op::BatchMatMul) return product;
  switch (op) {
    case Op::Add:
    case Op::Sub:
    case Op::Mul:
    case Op::Prelu:
    case Op::SquaredDifference: return arithmetic;
    case Op::AveragePool2D:
    case Op::MaxPool2D: return pool;
    case Op::Mean:
    case Op::Sum: return reduce;
    case Op::Pad:
    case Op::PadV2: return pad;
    case Op::Softmax: return softmax;
    default: return has(op, Trait::Elementwise) ? map : nullptr;
  }
}

}  // namespace

bool is_activation_type(const Type& type) {
  const bool is_narrow = type.dtype == DType::I8 || type.dtype == DType::U8 || type.dtype == DType::I16;
  return is_narrow && type.quantization && !type.quantization->is_per_axis() && scale_of(type) > 0 &&
         whole_numbers_of(type.dtype).contains(static_cast<double>(zero_point_of(type))) &&
         (type.dtype != DType::I16 || zero_point_of(type) == 0);
}

bool suits(const Node& node) {
  const Type& result = node.output()->type;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!node.inputs[i] || role_of(node.op, i) != OperandRole::Data) continue;
    const Type& type = node.inputs[i]->type;
    if (!is_activation_type(type) || (type.dtype != result.dtype && node.op != Op::Quantize)) return false;
  }
  return is_activation_type(result) && node.attributes[attr::activation] < Activation::Tanh;
}

std::optional<Kernel> kernel_for(const Node& node) {
  Preparation* const preparation = suits(node) ? integer_preparation_for(node.op) : nullptr;
  const Kernel kernel = preparation ? preparation(node) : nullptr;
  return kernel ? std::optional(kernel) : std::nullopt;
}

Saturation saturation_of(const Node& node) {
  const Activation fused = node.attributes[attr::activation];
  float low = -INFINITY, high = INFINITY;
  if (node.op == Op::Relu || fused == Activation::Relu) low = 0;
  if (node.op == Op::Relu6 || fused == Activation::Relu6) low = 0, high = 6;
  if (node.op == Op::ReluN1To1 || fused == Activation::ReluN1To1) low = -1, high = 1;
  if (node.op == Op::Relu0To1) low = 0, high = 1;
  const Type& result = node.output()->type;
  const Interval limits = whole_numbers_of(result.dtype);
  const auto zero = static_cast<int32_t>(zero_point_of(result));
  const auto code = [&](float bound) {
    return static_cast<int32_t>(
        std::clamp<double>(zero + double{std::round(bound / scale_of(result))}, limits.low, limits.high));
  };
  return {zero, code(low), code(high)};
}

}  // namespace circlet::integer
