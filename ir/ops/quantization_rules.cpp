#include "ir/ops/quantization_rules.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "ir/analysis/ranges.h"

namespace circlet {
namespace {

void verify_parameters(const Value& value) {
  const Quantization& parameters = *value.type.quantization;
  // ONE gives a parameter of 0 the scale 0, and GGML gives a scale the sign of its block's largest weight.
  const auto is_valid = [&](float scale) { return std::isfinite(scale) && (value.constant || scale > 0); };
  if (const auto bad = std::ranges::find_if_not(parameters.scales, is_valid); bad != parameters.scales.end())
    fail("{} has the scale {}", quote(value.name), *bad);
  if (parameters.block_size > 0 && !value.constant && !value.producer)
    fail("{} is quantized in blocks, but is no constant", quote(value.name));
}

/// ONE allows an absolute error, and LiteRT a fiftieth of the result's step.
void verify_bias(const Node& node) {
  const Value* bias = node.input(bias_operand(node.op));
  const Type &data = data_of(node).type, &weights = node.inputs[weights_operand(node.op)]->type,
             &result = node.output()->type;
  if (!bias || !bias->type.quantization || !data.quantization || !weights.quantization || !result.quantization) return;
  const std::vector<float>& given = bias->type.quantization->scales;
  const std::vector<float> wanted = bias_quantization(data, weights).scales;
  for (size_t i = 0; i < std::max(given.size(), wanted.size()); ++i) {
    const float is = given[i % given.size()], should = wanted[i % wanted.size()], error = std::abs(is - should);
    require(error <= FLT_EPSILON || error <= std::min(scale_of(result), should) / 50,
            "its bias has the scale {}, but that of its input times that of its weights is {}", is, should);
  }
}

}  // namespace

void verify_quantization(const Node& node) {
  const QuantizationRule rule = info(node.op).quantization;
  if (rule == QuantizationRule::Unscaled || !node.is_quantized()) return;
  for (const Value* value : concatenated(node.inputs, node.outputs)) {
    if (value && value->type.quantization) verify_parameters(*value);
  }
  if (weights_spec(node.op)) verify_bias(node);
  const Type &data = data_of(node).type, &result = node.output()->type;
  if (rule == QuantizationRule::SameScale && data.quantization && result.quantization &&
      !data.quantization->is_per_axis())
    require(shares_scale(node), "it only copies integers, but they are {} before and {} after", data, result);
}

const Value& data_of(const Node& node) { return *node.inputs[input_operand(node.op)]; }

bool shares_scale(const Node& node) {
  return std::ranges::all_of(iota(0, std::ssize(node.inputs)), [&](int64_t i) {
    if (role_of(node.op, i) != OperandRole::Data) return true;
    const Type &operand = node.inputs[i]->type, &result = node.output()->type;
    if (!operand.quantization || !result.quantization) return operand.quantization == result.quantization;
    return operand.quantization->scales == result.quantization->scales &&
           operand.quantization->zero_points == result.quantization->zero_points;
  });
}

Quantization fixed_quantization(Op op, DType dtype) {
  if (dtype == DType::I16) return {{op == Op::LogSoftmax ? 0x1p-11F : 0x1p-15F}, {0}};
  const int64_t lowest = dtype == DType::I8 ? -128 : 0;
  if (op == Op::Tanh) return {{1.0F / 128}, {lowest + 128}};
  if (op == Op::LogSoftmax) return {{1.0F / 16}, {lowest + 255}};
  return {{1.0F / 256}, {lowest}};
}

Quantization bias_quantization(const Type& data, const Type& weights) {
  Quantization result{weights.quantization->scales, Ints(weights.quantization->scales.size())};
  for (float& scale : result.scales) scale *= scale_of(data);
  return result;
}

Type with_other_sign(const Type& type) {
  const bool is_signed = type.dtype == DType::I8;
  Quantization shifted = *type.quantization;
  for (int64_t& zero_point : shifted.zero_points) zero_point += is_signed ? 128 : -128;
  return {is_signed ? DType::U8 : DType::I8, type.shape, shared(std::move(shifted))};
}

Quantization quantization_covering(Interval range, DType dtype, bool is_symmetric) {
  // Kernels multiply scales with each other in float32, which must not underflow.
  constexpr double smallest_scale = 1e-12;
  const Interval codes = whole_numbers_of(dtype);
  range = hull(range, {0, 0});
  if (range.width() == 0) range.high = 1;
  if (dtype == DType::I16 || (is_symmetric && dtype == DType::I8))
    return {{static_cast<float>(std::max(range.magnitude() / codes.high, smallest_scale))}, {0}};
  const double scale = std::max(range.width() / codes.width(), smallest_scale);
  return {{static_cast<float>(scale)}, {std::llround(codes.low - range.low / scale)}};
}

Interval covered_by(const Type& type) {
  const auto [first, last] = whole_numbers_of(type.dtype);
  const auto zero = static_cast<double>(zero_point_of(type));
  return Interval{first - zero, last - zero} * scale_of(type);
}

Type with_width_of(DType dtype, const Type& type) {
  if (dtype == type.dtype) return type;
  if (bit_width(dtype) == bit_width(type.dtype)) return with_other_sign(type);
  return {dtype, type.shape, shared(quantization_covering(covered_by(type), dtype))};
}

}  // namespace circlet
