// Quantizing commutes with moving, picking and comparing elements, so all these rules are exact.
#include <algorithm>
#include <cmath>

#include "interpreter/quantization.h"
#include "ir/analysis/ranges.h"
#include "ir/build/quantized.h"
#include "passes/qdq/qdq.h"
#include "passes/simplify/simplify.h"

namespace circlet {
namespace {

/// Those whose one kind of result is made of elements that they do not compare across operands or reduce.
std::vector<Op> selecting_ops() {
  return ops_where([](const OpInfo& row) {
    return selects(row.op) && !has(row.op, Trait::Elementwise) && !has(row.op, Trait::Reduces) && row.op != Op::TopK;
  });
}

/// The operands of `node`, with `convert` applied to the floats among them. Empty if that gives nothing for one.
template <class Convert>
std::vector<Expr> with_floats_converted(Builder& builder, const Node& node, const Convert& convert) {
  std::vector<Expr> operands;
  for (const Value* input : node.inputs) {
    operands.push_back(input->type.dtype == DType::F32 ? convert(builder(input)) : builder(input));
    if (!operands.back()) return {};
  }
  return operands;
}

/// The scales for a part of a tensor, if `channels`, which tells the source channel of each element, varies along
/// just one axis.
std::optional<Quantization> scales_along(const Tensor& channels, const Quantization& source) {
  const std::span<const int32_t> at = channels.as<const int32_t>();
  const Ints strides = strides_of(channels.extents());
  for (int64_t axis = 0; axis < channels.rank() && !at.empty(); ++axis) {
    const int64_t count = channels.extents()[axis], stride = strides[axis];
    int64_t alike = 0;
    while (alike < channels.size() && at[alike] == at[alike / stride % count * stride]) ++alike;
    if (alike < channels.size()) continue;
    Ints picked;
    for (int64_t i = 0; i < count; ++i) picked.push_back(at[i * stride]);
    return Quantization{gathered(source.scales, picked), gathered(source.zero_points, picked), count > 1 ? axis : 0};
  }
  return std::nullopt;
}

/// Moves weights that have a scale for each channel. Moving the channels' numbers alike shows where the scales go.
std::vector<Expr> move_with_scales(const Match& m, Expr weights) {
  Builder& builder = m.builder();
  const Quantization& source = *weights.type().quantization;
  const auto moved = [&](Expr x) {
    return builder.add_many(m.root().op, with_floats_converted(builder, m.root(), [&](Expr) { return x; }),
                            m.root().attributes);
  };

  Tensor spread(DType::I32, weights.shape().extents());
  const int64_t stride = strides_of(spread.extents())[source.axis];
  for (int64_t i = 0; int32_t& channel : spread.as<int32_t>())
    channel = static_cast<int32_t>(i++ / stride % std::ssize(source.scales));
  const std::vector<Expr> channels = moved(builder.constant(spread));
  std::vector<Expr> results = moved(builder.constant(*weights.value()->constant));
  for (size_t i = 0; i < results.size(); ++i) {
    const std::optional<Quantization> scales = scales_along(channels[i].tensor(), source);
    if (!scales) return {};
    results[i] = builder.constant(*results[i].value()->constant, std::make_shared<const Quantization>(*scales));
  }
  return results;
}

Rewrite move_before_dequantize(const Match& m) {
  const Node& node = m.root();
  if (m.result().dtype() != DType::F32) return {};
  const std::vector<Expr> operands = with_floats_converted(m.builder(), node, quantized_source);
  if (operands.empty()) return {};
  const Expr data = operands[input_operand(node.op)];
  const auto differs = [&](Expr part) {
    return part.type().quantization && (part.dtype() != data.dtype() || !same_quantization(part.type(), data.type()));
  };
  if (byte_width(data.dtype()) > 2 || std::ranges::any_of(operands, differs)) return {};
  const bool loses_axis = data.type().quantization->is_per_axis() && node.op != Op::Transpose;
  const bool only_moves = has(node.op, Trait::MovesData) && !info(node.op).operands.is_variadic();
  if (loses_axis && data.type().quantization->block_size > 0) return {};
  if (data.type().quantization->block_size > 0 && !data.is_constant()) return {};
  if (loses_axis && !(only_moves && std::ranges::all_of(operands, &Expr::is_constant))) return {};
  std::vector<Expr> results =
      loses_axis ? move_with_scales(m, data) : m.builder().add_many(node.op, operands, node.attributes);
  std::ranges::transform(results, results.begin(), dequantized);
  return results;
}

/// An activation on the way goes along, to meet the operator that it can be fused into.
Rule quantize_before_moving() {
  // Before most of those that pick, there would be more to quantize. A pool follows a layer that can do it for nothing.
  std::vector<Op> ops = selecting_ops();
  std::erase_if(ops, [](Op op) { return info(op).elements == ElementRule::Picks && op != Op::MaxPool2D; });
  const Pattern moved = m_op(ops).used_once();
  const Pattern activated = m_op(fusible_activations(), {moved}).used_once();
  return quantizing_rule("quantize_before_moving", m_either(moved, activated), [=](const Match& m, const Type& type) {
    const auto convert = [&](Expr x) {
      if (m[activated]) x = apply(m.node(activated).op, x);
      return x.is_constant() ? quantizer::converted(x, type, litert_target()) : quantized(x, type);
    };
    const Node& node = m.node(moved);
    return m.builder().add(node.op, with_floats_converted(m.builder(), node, convert), node.attributes);
  });
}

Rule cancel_or_requantize() {
  const Pattern real =
      dequantizing([](const Value& x) { return byte_width(x.type.dtype) <= 2 && !x.type.quantization->is_per_axis(); });
  return quantizing_rule("cancel_or_requantize", real, [](const Match& m, const Type& type) {
    const Expr integers = m.input(0);
    if (!integers.is_constant()) return safely_requantized(integers, type);
    return quantizer::converted(quantizer::dequantized_constant(integers), type, litert_target());
  });
}

/// A bound at or beyond the end of the quantized range does nothing that saturation does not.
Rule remove_idle_clamp() {
  const Pattern x = m_any(), bound = m_scalar();
  const Pattern clamped = m_either(m_op({Op::Maximum, Op::Minimum}, {x, bound}), m_op({Op::Relu, Op::Relu6}, {x}));
  return quantizing_rule("remove_idle_clamp", clamped, [=](const Match& m, const Type& type) {
    const Op op = m.node(clamped).op;
    double low = op == Op::Minimum ? -INFINITY : 0, high = op == Op::Relu6 ? 6 : INFINITY;
    if (m[bound]) (op == Op::Maximum ? low : high) = m[bound].scalar();
    const auto ends = quantize(Tensor::of<double>({2}, {low, high}), *type.quantization, type.dtype).to_doubles();
    const bool is_idle = Interval{ends[0], ends[1]}.holds(whole_numbers_of(type.dtype));
    return is_idle && m[x].shape() == type.shape ? quantized(m[x], type) : Expr();
  });
}

}  // namespace

Rules quantized_movement_rules() {
  return {{"move_before_dequantize", m_op(selecting_ops()), move_before_dequantize},
          cancel_or_requantize(),
          remove_idle_clamp(),
          quantize_before_moving()};
}

}  // namespace circlet
