// A quantized kernel computes what the float one does between DEQUANTIZE and QUANTIZE, up to the rounding of the last
// step. These rules keep to the parameters for which LiteRT's kernels do.
#include <algorithm>
#include <cmath>

#include "ir/build/quantized.h"
#include "passes/layout/permutations.h"
#include "passes/qdq/qdq.h"
#include "passes/simplify/simplify.h"
#include "passes/simplify/weights.h"
#include "quantize/weights/layers.h"

namespace circlet {
namespace {

using quantizer::OperatorPlan;

/// What `real` is dequantized from, if that has one scale and the element type of `like`.
Expr quantized_source_like(Expr real, const Type& like) {
  const Expr integers = quantized_source(real);
  return integers && integers.dtype() == like.dtype && !integers.type().quantization->is_per_axis() ? integers : Expr();
}

/// An operator, perhaps followed by an activation that it can fuse.
struct QuantizedCall {
  explicit QuantizedCall(std::vector<Op> ops) : call(m_op(std::move(ops)).used_once()) {}

  Pattern call;
  Pattern activated = m_op(fusible_activations(), {call}).used_once();
  Pattern pattern = m_either(call, activated);

  /// The plan in which it reads the integers that its floats come from. Empty unless they all are of the result's type.
  std::optional<OperatorPlan> plan(const Match& m, const Type& result) const {
    OperatorPlan plan(m.node(call));
    plan.results = {result};
    for (size_t i = 0; const Expr real : m.inputs(m.node(call))) {
      const Expr integers = is_float(real.dtype()) ? quantized_source_like(real, result) : real;
      if (!integers) return std::nullopt;
      plan.operands[i++].type = integers.type();
    }
    return plan;
  }

  Expr materialized(const Match& m, const OperatorPlan& plan) const {
    Node node = m.node(call);
    if (m[activated]) {
      if (!has(node.op, Trait::Activates)) return {};
      node.attributes.set(attr::activation(as_activation(m.node(activated).op)));
    }
    return quantizer::materialize(node, m.inputs(node), plan, litert_target())[0];
  }
};

/// By how much a kernel with the rule Rescales scales its integers into the result's.
double rescaling(Op op, const OperatorPlan& plan) {
  const Type& result = plan.results[0];
  const auto scale = [&](size_t operand) { return scale_of(plan.operands[operand].type); };
  const double first = scale(0) / scale_of(result);
  switch (op) {
    case Op::Add:
    case Op::Sub:
      return std::max<double>(first, scale(1) / scale_of(result)) * (result.dtype == DType::I16 ? 1.0 / 16 : 1);
    case Op::Prelu: return first * std::max(scale(1), 1.0F);
    case Op::BatchMatMul:
    case Op::Mul: return first * scale(1);
    default: return first;
  }
}

/// A constant, or one that is dequantized, as a float constant. Empty for anything else.
Expr as_float_constant(Expr x) {
  const Expr integers = quantized_source(x);
  if (integers && integers.is_constant()) return quantizer::dequantized_constant(integers);
  return x.is_constant() ? x : Expr();
}

/// For the operators whose result may have any scale. ONE's scheme has some on uint8 that only an NPU runs.
Rule quantize_arithmetic(bool keeps_to_litert) {
  const QuantizedCall fused(ops_where([](const OpInfo& row) {
    return row.quantization == QuantizationRule::Tabulates ||
           (row.quantization == QuantizationRule::Rescales && !weights_spec(row.op));
  }));
  return quantizing_rule("quantize_arithmetic", fused.pattern, [=](const Match& m, const Type& type) -> Expr {
    const Op op = m.node(fused.call).op;
    const std::optional<OperatorPlan> plan = fused.plan(m, type);
    if (!plan || (keeps_to_litert && type.dtype == DType::U8 && !litert_target().takes_quantized(op, DType::U8)))
      return {};
    const bool fits =
        info(op).quantization == QuantizationRule::Tabulates || is_fixed_point_factor(rescaling(op, *plan));
    return fits ? fused.materialized(m, *plan) : Expr();
  });
}

/// A single positive factor is exactly the code 1 at a scale of its own size.
Rule quantize_scaling() {
  const Pattern x = m_any(), number = m_any(), scaled = m_op({Op::Mul, Op::Div}, {x, number}).used_once();
  return quantizing_rule("quantize_scaling", scaled, [=](const Match& m, const Type& type) -> Rewrite {
    const Expr integers = quantized_source_like(m[x], type),
               constant = m[number].shape().elements() == 1 ? as_float_constant(m[number]) : Expr();
    if (!integers || !constant) return {};
    const auto factor = static_cast<float>(m.node(scaled).op == Op::Div ? 1 / constant.scalar() : constant.scalar());
    const Node product{.op = Op::Mul, .outputs = m.node(scaled).outputs};
    OperatorPlan plan(product);
    plan.operands = {
        {integers.type()},
        {{type.dtype, {}, shared({{factor}, {0}})}, Tensor::filled(type.dtype, constant.shape().extents(), 1)}};
    plan.results = {type};
    if (!is_fixed_point_factor(rescaling(Op::Mul, plan))) return {};
    return quantizer::materialize(product, {integers}, plan, litert_target());
  });
}

/// A kernel that cannot choose its result's scale is followed by a QUANTIZE, unless that would find too few digits.
Rule quantize_with_given_scale(const std::shared_ptr<const Target>& target) {
  const QuantizedCall fused(ops_where([](const OpInfo& row) {
    // The fixed range of LOG_SOFTMAX ends at -16, and the source's need not.
    if (row.quantization == QuantizationRule::FixedRange) return row.op != Op::LogSoftmax;
    return keeps_scale(row.op) && (row.elements == ElementRule::Homogeneous || has(row.op, Trait::Reduces));
  }));
  return quantizing_rule("quantize_with_given_scale", fused.pattern, [=](const Match& m, const Type& type) -> Expr {
    const Op op = m.node(fused.call).op;
    std::optional<OperatorPlan> plan = fused.plan(m, type);
    if (!plan) return {};
    const bool is_fixed = info(op).quantization == QuantizationRule::FixedRange;
    Type &operand = plan->operands[0].type, &own = plan->results[0];
    for (const DType dtype : {type.dtype, DType::I16}) {
      operand = with_width_of(dtype, operand);
      own = is_fixed ? Type{dtype, {}, shared(target->fixed_quantization(op, dtype))} : operand;
      // Nothing is finer than 16 bits.
      if (scale_of(own) > 1.01 * scale_of(type) && !selects(op) && !(is_fixed && dtype == DType::I16)) continue;
      const Expr result = fused.materialized(m, *plan);
      return result ? safely_requantized(result, type) : result;
    }
    return {};
  });
}

/// uint8 weights have one scale. Signed ones are symmetric, may have one for each output channel, and have at most 8
/// bits unless the target says otherwise.
bool suits_kernel(const Type& weights, Op op, DType data, const Target& target) {
  const Quantization& params = *weights.quantization;
  if (data == DType::U8) return weights.dtype == DType::U8 && !params.is_per_axis();
  const auto is_offered = [&](const quantizer::LayerFormat& format) { return format.weights.dtype == weights.dtype; };
  const bool is_signed = unpacked(weights.dtype) == DType::I8 ||
                         std::ranges::any_of(quantizer::layer_formats(target, op, data), is_offered);
  return is_signed && params.is_symmetric() && params.block_size == 0 &&
         (!params.is_per_axis() || params.axis == weights_spec(op)->output_axis);
}

/// A channel whose bias does not fit gets a wider scale, as long as rounding its weights again cannot move the result
/// by a visible part of its scale.
Type with_room_for_bias(Type weights, const std::vector<double>& bias, const Type& input, const Type& result) {
  Quantization wider = *weights.quantization;
  const auto terms = static_cast<double>(weights.shape.elements().value()) / static_cast<double>(bias.size());
  for (size_t i = 0; wider.is_per_axis() && i < bias.size(); ++i) {
    const double needed = quantizer::least_weight_scale(bias[i], bias_dtype(input.dtype), input) * 1.01;
    const double typical_error =
        std::sqrt(terms) * std::ldexp(scale_of(input), static_cast<int>(bit_width(input.dtype))) * needed / 2;
    if (needed > wider.scales[i] && typical_error <= scale_of(result) / 16)
      wider.scales[i] = static_cast<float>(needed);
  }
  weights.quantization = shared(std::move(wider));
  return weights;
}

/// Whether a kernel can work with the bias at those scales. One that the source did not quantize so must not move the
/// result by a visible part of its scale.
bool holds_bias(const Type& type, const std::vector<double>& bias, const Type& result) {
  return std::ranges::all_of(iota(0, std::ssize(bias)), [&](int64_t i) {
    const float scale = type.quantization->scales[i % std::ssize(type.quantization->scales)];
    const double exact = bias[i] / scale, code = std::round(exact), factor = scale / scale_of(result);
    return std::isnormal(scale) && is_fixed_point_factor(factor) &&
           std::abs(code) <= quantizer::largest_bias(type.dtype) && std::abs(code - exact) * factor <= 1.0 / 16;
  });
}

Rule quantize_layer(const std::shared_ptr<const Target>& target) {
  const QuantizedCall fused(ops_with(OperandRole::Weights));
  return quantizing_rule("quantize_layer", fused.pattern, [=](const Match& m, const Type& type) -> Expr {
    const Node& node = m.node(fused.call);
    const Expr input = quantized_source_like(m.builder()(&data_of(node)), type);
    const Expr weights = quantized_source(m.builder()(node.inputs[weights_operand(node.op)]));
    if (!input || !weights || !weights.is_constant()) return {};
    const Expr given = m.builder()(node.input(bias_operand(node.op))),
               constant = given ? as_float_constant(given) : given;
    if (!suits_kernel(weights.type(), node.op, type.dtype, *target) || (given && !constant)) return {};

    const std::vector<double> bias = quantizer::bias_of(node, constant.value());
    const Type roomy = with_room_for_bias(weights.type(), bias, input.type(), type);
    OperatorPlan plan(node);
    plan.operands.resize(bias_operand(node.op) + 1);
    plan.operands[input_operand(node.op)].type = input.type();
    plan.operands[weights_operand(node.op)].type = roomy;
    plan.operands.back() = quantizer::encoded_bias(bias, bias_dtype(type.dtype), input.type(), roomy);
    plan.results = {type};
    return holds_bias(plan.operands.back().type, bias, type) ? fused.materialized(m, plan) : Expr();
  });
}

Rule quantized_matmul_to_fully_connected() {
  const Pattern x = m_any(), weights = dequantizing(is_quantized_constant);
  return {"quantized_matmul_to_fully_connected", m_op(Op::BatchMatMul, {x, weights}), [=](const Match& m) -> Rewrite {
            const Attributes& flags = m.root().attributes;
            if (m[weights].rank() != 2) return {};
            const Expr rows = transposed_if(flags[attr::adjoint_lhs], m[x]);
            return fully_connected(rows, flags[attr::adjoint_rhs] ? m[weights] : transpose(m[weights], {1, 0}));
          }};
}

/// Gemm and MatMul leave the bias outside.
Rule fuse_quantized_bias() {
  const Pattern x = m_any(), weights = dequantizing(is_quantized_constant), shift = m_any();
  const Pattern product = m_op(Op::FullyConnected, {x, weights}).used_once();
  return {"fuse_quantized_bias", product + shift, [=](const Match& m) -> Rewrite {
            const Expr bias = as_float_constant(m[shift]);
            if (!bias || m.node(product).input(2) || !LinearOp::is_per_channel(bias.shape(), m[product].shape()))
              return {};
            const Expr flat = broadcast_to(reshape(bias, {bias.shape().elements()}), {m[weights].dim(0)});
            return m.builder().add(Op::FullyConnected, {m[x], m[weights], flat}, m.node(product).attributes);
          }};
}

}  // namespace

Rules quantized_operator_rules(const PassContext& context) {
  const auto target = std::make_shared<const Target>(context.has_target() ? context.target() : litert_target());
  return {quantized_matmul_to_fully_connected(),
          fuse_quantized_bias(),
          quantize_layer(target),
          quantize_arithmetic(!context.has_target() || target->wants("keep_to_litert_kernels")),
          quantize_scaling(),
          quantize_with_given_scale(target)};
}

}  // namespace circlet
