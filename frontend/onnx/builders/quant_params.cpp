#include "frontend/onnx/builders/quant_params.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

#include "ir/analysis/ranges.h"
#include "ir/build/quantized.h"

namespace circlet::from_onnx {
namespace {

/// uint16 with this zero point holds the real values of int16 with none.
constexpr int64_t middle_of_uint16 = 32768;

/// `params` as Circle's quantization parameters for a tensor of that shape, if Circle can express them.
std::optional<Quantization> as_quantization(const QuantParams& params, const Shape& shape) {
  const auto& [scale, zero_point] = params;
  const DType stored = zero_point.dtype();
  if (!scale.is_constant() || !zero_point.is_constant()) return std::nullopt;
  if (byte_width(stored) > 2) return std::nullopt;
  const Shape common = broadcast(scale.shape(), zero_point.shape()).widened(shape.rank());
  const int64_t axis = std::ranges::find(common, common.elements()) - common.begin();
  if (!fits_in(common, shape) || (common.elements() != 1 && axis == common.rank())) return std::nullopt;
  const std::vector<double> scales = broadcast_to(scale, common).tensor().to_doubles();
  Quantization result{{scales.begin(), scales.end()}, broadcast_to(zero_point, common).ints()};
  if (result.is_per_axis()) result.axis = axis;
  const auto is_usable = [](float step) { return std::isnormal(step) && step > 0; };
  // Runtimes take 16 bits only for the whole tensor, and without an offset.
  if (byte_width(stored) == 2 && result.zero_points != Ints{stored == DType::U16 ? middle_of_uint16 : 0})
    return std::nullopt;
  return !scales.empty() && std::ranges::all_of(result.scales, is_usable) ? std::optional(result) : std::nullopt;
}

Type quantized_type(DType stored, Quantization quantization) {
  if (stored == DType::U16) quantization.zero_points = {0};
  return {stored == DType::U16 ? DType::I16 : stored, {}, shared(std::move(quantization))};
}

Expr stored_on(Expr integers, Quantization quantization) {
  if (!integers.is_constant()) return {};
  const Type type = quantized_type(integers.dtype(), std::move(quantization));
  const Constant given = *integers.value()->constant;
  const auto with_sign = [given] {
    const Tensor codes = given.load(), result(DType::I16, given.extents());
    std::ranges::transform(codes.as<uint16_t>(), result.as<int16_t>().begin(),
                           [](uint16_t code) { return static_cast<int16_t>(code - middle_of_uint16); });
    return result;
  };
  return integers.builder().constant(
      type.dtype == given.dtype() ? given : Constant(type.dtype, given.extents(), with_sign, given.steps() + 1),
      type.quantization);
}

/// Whether it has the same effect on dequantized values as on the quantized values in its first operand.
bool commutes_with_quantization(const Node& node) {
  constexpr std::array ops{Op::Reshape, Op::Transpose, Op::Slice,     Op::StridedSlice,  Op::Gather,      Op::MirrorPad,
                           Op::Pad,     Op::PadV2,     Op::MaxPool2D, Op::ResizeNearest, Op::DepthToSpace};
  // MaxPool and Resize work on floats. Only casts between those and the quantized type occur in a traced chain.
  return node.op == Op::Cast || std::ranges::count(ops, node.op) > 0;
}

}  // namespace

QuantParams params_along(int64_t axis, int64_t rank, Expr scale, Expr zero_point, DType stored) {
  if (!zero_point) zero_point = scale.builder().scalar(0, stored);
  require(is_integer(stored) && zero_point.dtype() == stored && is_float(scale.dtype()),
          "a scale {} and a zero point {} do not fit integers of type {}", scale.type(), zero_point.type(), stored);
  const auto placed = [&](Expr parameter) {
    if (parameter.shape().elements() == 1) return reshape(parameter, {});
    return parameter.rank() == 1 ? unsqueeze(parameter, other_axes({resolve_axis(axis, rank)}, rank)) : parameter;
  };
  return {placed(scale), placed(zero_point)};
}

Expr nearest_integers(Expr steps, Expr zero_point) {
  const auto [lowest, highest] = whole_numbers_of(zero_point.dtype());
  const Expr whole = apply(Op::Round, steps), shifted = whole + cast(zero_point, DType::F32);
  return cast(minimum(maximum(shifted, lowest), highest), zero_point.dtype());
}

Expr steps_of(Expr integers, Expr zero_point) {
  if (!integers.is_constant() || byte_width(integers.dtype()) != 1) {
    const Expr numbers = cast(integers, DType::F32);
    return numbers - cast(zero_point, DType::F32);
  }
  if (const auto unit = as_quantization({integers.builder().scalar(1), zero_point}, integers.shape())) {
    return dequantized(stored_on(integers, *unit));
  }
  const Expr numbers = dequantized(stored_on(integers, {{1}, {0}}));
  return numbers - cast(zero_point, DType::F32);
}

Expr dequantized_blocks(Builder& builder, const Constant& codes, Quantization blocks) {
  const DType stored = codes.dtype(), dtype = bit_width(stored) == 4 ? DType::I4 : DType::I8;
  const int64_t offset = stored == dtype ? 0 : int64_t{1} << (bit_width(stored) - 1);
  for (int64_t& zero_point : blocks.zero_points) zero_point -= offset;
  if (blocks.is_symmetric()) blocks.zero_points = {0};
  const auto make = [=] {
    const Tensor given = codes.load();
    Tensor result(dtype, codes.extents());
    std::ranges::transform(given.bytes(), result.as<int8_t>().begin(),
                           [=](std::byte code) { return static_cast<int8_t>(static_cast<int>(code) - offset); });
    return result;
  };
  return dequantized(
      builder.constant(Constant(dtype, codes.extents(), make, codes.steps() + 1), shared(std::move(blocks))));
}

Expr QuantizationTracker::quantize(Expr real, const QuantParams& params) {
  return note(nearest_integers(real / params.scale, params.zero_point), real, params);
}

Expr QuantizationTracker::note(Expr integers, Expr real, const QuantParams& params) {
  const std::optional<Quantization> quantization = as_quantization(params, real.shape());
  if (quantization && !quantization->is_per_axis() && !is_packed(integers.dtype()))
    sources_.insert({integers.value(), {real, *quantization}});
  return integers;
}

Expr QuantizationTracker::dequantize(Expr integers, const QuantParams& params) const {
  if (const std::optional<Quantization> quantization = as_quantization(params, integers.shape())) {
    if (const Expr weights = stored_on(integers, *quantization)) return dequantized(weights);
    if (!quantization->is_per_axis() && !is_packed(integers.dtype())) {
      Expr real = source_of(integers, *quantization);
      if (!real) real = steps_of(integers, params.zero_point) * params.scale;
      return dequantized(quantized(real, quantized_type(integers.dtype(), *quantization)));
    }
  }
  const Expr numbers = cast(integers, DType::F32);
  return (numbers - cast(params.zero_point, DType::F32)) * params.scale;
}

Expr QuantizationTracker::source_of(Expr integers, const Quantization& quantization) const {
  constexpr size_t max_moves = 32;
  std::vector<const Node*> moves;
  const Value* value = integers.value();
  for (; !sources_.contains(value); value = value->producer->inputs[0]) {
    const bool is_lossless = value->type.dtype == integers.dtype() || value->type.dtype == DType::F32;
    if (!is_lossless || !value->producer || !commutes_with_quantization(*value->producer) || moves.size() == max_moves)
      return {};
    moves.push_back(value->producer);
  }
  if (sources_.at(value).quantization != quantization || value->type.dtype != integers.dtype()) return {};
  Builder& builder = integers.builder();
  Expr real = sources_.at(value).real;
  for (const Node* move : std::views::reverse(moves)) {
    const Node& node = *move;
    if (node.op == Op::Cast) continue;
    std::vector<Expr> operands{real};
    for (size_t i = 1; i < node.inputs.size(); ++i) operands.push_back(builder(node.inputs[i]));
    const bool pads = node.op == Op::Pad || node.op == Op::PadV2;
    if (pads) {
      const Expr filler = node.op == Op::Pad ? builder.scalar(0) : cast(operands[2], DType::F32);
      operands = {real, operands[1], (filler - quantization.zero_points[0]) * quantization.scales[0]};
    }
    real = builder.add(pads ? Op::PadV2 : node.op, operands, node.attributes);
  }
  return real;
}

}  // namespace circlet::from_onnx
