// A quantized kernel computes what the float one does between DEQUANTIZE and QUANTIZE, up to the rounding of the last
// step. These rules keep to the parameters for which LiteRT's kernels do.
#include <algorithm>
#include <cmath>

#include "interpreter/quantization.h"
#include "ir/analysis/constants.h"
#include "ir/build/quantized.h"
#include "passes/layout/permutations.h"
#include "passes/quantization/quantization.h"
#include "passes/simplify/simplify.h"
#include "passes/simplify/weights.h"

namespace circlet {
namespace {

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

  Expr build(const Match& m, const std::vector<Expr>& operands, const Type& type) const {
    const Node& node = m.node(call);
    Attributes attributes = node.attributes;
    if (m[activated]) {
      if (!has(node.op, Trait::Activates)) return {};
      attributes.set(attr::activation(as_activation(m.node(activated).op)));
    }
    return add_quantized(node.op, operands, attributes, type);
  }
};

/// By how much the kernel scales its integers into the result's. A table has no such factor.
double rescaling(Op op, const std::vector<Expr>& x, const Type& result) {
  const double first = scale_of(x[0].type()) / scale_of(result);
  switch (op) {
    case Op::Add:
    case Op::Sub:
      return std::max<double>(first, scale_of(x[1].type()) / scale_of(result)) *
             (result.dtype == DType::I16 ? 1.0 / 16 : 1);
    case Op::BatchMatMul:
    case Op::Mul: return first * scale_of(x[1].type());
    case Op::Prelu: return first * std::max(scale_of(x[1].type()), 1.0F);
    case Op::Elu:
    case Op::Exp:
    case Op::Gelu:
    case Op::Log: return 1;
    default: return first;
  }
}

/// A constant, or one that is dequantized, as a float constant. Empty for anything else.
Expr as_float_constant(Expr x) {
  const Expr integers = quantized_source(x);
  if (integers && integers.is_constant()) return dequantized_constant(integers);
  return x.is_constant() ? x : Expr();
}

/// The operands of `node` as integers of the type of `like`. Empty unless all floats are dequantized from such.
std::vector<Expr> integer_operands(const Match& m, const Node& node, const Type& like) {
  std::vector<Expr> operands = m.inputs(node);
  for (Expr& operand : operands) {
    if (is_float(operand.dtype())) operand = quantized_source_like(operand, like);
    if (!operand) return {};
  }
  return operands;
}

/// `ops` are those whose result may have any scale.
Rule quantize_arithmetic(const std::vector<Op>& ops) {
  const QuantizedCall fused(ops);
  return quantizing_rule("quantize_arithmetic", fused.pattern, [=](const Match& m, const Type& type) -> Expr {
    const Node& node = m.node(fused.call);
    const std::vector<Expr> operands = integer_operands(m, node, type);
    return !operands.empty() && is_fixed_point_factor(rescaling(node.op, operands, type))
               ? fused.build(m, operands, type)
               : Expr();
  });
}

/// A single positive factor is exactly one step of its own size.
Rule quantize_scaling() {
  const Pattern x = m_any(), number = m_any(), scaled = m_op({Op::Mul, Op::Div}, {x, number}).used_once();
  return quantizing_rule("quantize_scaling", scaled, [=](const Match& m, const Type& type) -> Expr {
    const Expr integers = quantized_source_like(m[x], type),
               constant = m[number].shape().elements() == 1 ? as_float_constant(m[number]) : Expr();
    if (!integers || !constant) return {};
    const auto factor = static_cast<float>(m.node(scaled).op == Op::Div ? 1 / constant.scalar() : constant.scalar());
    if (!is_fixed_point_factor(scale_of(integers.type()) * factor / scale_of(type))) return {};
    const Expr one =
        m.builder().constant(Tensor::filled(type.dtype, constant.shape().extents(), 1), shared({{factor}, {0}}));
    return add_quantized(Op::Mul, {integers, one}, {}, type);
  });
}

/// A kernel that cannot choose its result's scale is followed by a QUANTIZE, unless that would find too few digits.
Rule quantize_with_given_scale(QuantizationScheme scheme) {
  using enum Op;
  const QuantizedCall fused({AveragePool2D, ResizeBilinear, ReduceMax, ReduceMin, Logistic, Tanh, Softmax});
  return quantizing_rule("quantize_with_given_scale", fused.pattern, [=](const Match& m, const Type& type) -> Expr {
    const Node& node = m.node(fused.call);
    std::vector<Expr> operands = integer_operands(m, node, type);
    if (operands.empty()) return {};
    const bool is_fixed = info(node.op).quantization == QuantizationRule::FixedRange;
    const auto is_fine = [&](const Type& own) {
      return scale_of(own) <= 1.01 * scale_of(type) || node.op == ReduceMax || node.op == ReduceMin;
    };
    for (const DType dtype : {type.dtype, DType::I16}) {
      operands[0] = requantized(operands[0], with_width_of(dtype, operands[0].type()));
      const Type own =
          is_fixed ? Type{dtype, {}, shared(fixed_quantization(node.op, dtype, scheme))} : operands[0].type();
      // Nothing is finer than 16 bits.
      if (!is_fine(own) && !(is_fixed && dtype == DType::I16)) continue;
      const Expr result = fused.build(m, operands, own);
      return result ? requantized(result, type) : result;
    }
    return {};
  });
}

/// uint8 weights have one scale. Signed ones are symmetric, and may have one for each output channel.
bool suits_kernel(const Type& weights, Op op, DType data, QuantizationScheme scheme) {
  const Quantization& params = *weights.quantization;
  if (data == DType::U8) return weights.dtype == DType::U8 && !params.is_per_axis();
  const bool is_signed =
      unpacked(weights.dtype) == DType::I8 || (weights.dtype == data && scheme == QuantizationScheme::One);
  return is_signed && params.is_symmetric() && params.block_size == 0 &&
         (!params.is_per_axis() || params.axis == weights_spec(op)->output_axis);
}

/// Half of a bias's range is left for the products.
double largest_bias(DType data) { return data == DType::I16 ? 0x1p39 : 0x1p30; }

/// A channel whose weights are nearly 0 has so small a scale that its bias may not fit. It gets a wider one, as long as
/// rounding its weights again cannot move the result by a visible part of a step.
Expr with_room_for_bias(Expr weights, int64_t axis, const std::vector<double>& bias, const Type& input,
                        const Type& result) {
  Quantization wider = *weights.type().quantization;
  const auto terms = static_cast<double>(weights.shape().elements().value()) / static_cast<double>(bias.size());
  for (size_t i = 0; wider.is_per_axis() && i < bias.size(); ++i) {
    const double needed = std::abs(bias[i]) / largest_bias(input.dtype) / scale_of(input) * 1.01;
    const double typical_error =
        std::sqrt(terms) * std::ldexp(scale_of(input), static_cast<int>(bit_width(input.dtype))) * needed / 2;
    if (needed > wider.scales[i] && typical_error <= scale_of(result) / 16)
      wider.scales[i] = static_cast<float>(needed);
  }
  if (wider == *weights.type().quantization) return weights;
  wider.axis = axis;
  return weights.builder().constant(quantize(dequantized_constant(weights).tensor(), wider, weights.dtype()),
                                    shared(wider));
}

/// The bias in steps of the input's scale times the weights'. Empty if a kernel cannot work with those.
Expr integer_bias(std::vector<double> steps, Expr input, Expr weights, const Type& result) {
  Quantization params = bias_quantization(input.type(), weights.type());
  for (size_t i = 0; i < steps.size(); ++i) {
    const float scale = params.scales[params.is_per_axis() ? i : 0];
    const double exact = steps[i] / scale, factor = scale / scale_of(result);
    steps[i] = std::round(exact);
    // A bias that was not quantized so must not move the result by a visible part of a step.
    const bool holds =
        std::abs(steps[i]) <= largest_bias(result.dtype) && std::abs(steps[i] - exact) * factor <= 1.0 / 16;
    if (!holds || !std::isnormal(scale) || !is_fixed_point_factor(factor)) return {};
  }
  return input.builder().constant(Tensor::of({std::ssize(steps)}, steps).converted(bias_dtype(result.dtype)),
                                  shared(std::move(params)));
}

Rule quantize_layer(QuantizationScheme scheme) {
  const QuantizedCall fused(ops_with(OperandRole::Weights));
  return quantizing_rule("quantize_layer", fused.pattern, [=](const Match& m, const Type& type) -> Expr {
    const Node& node = m.node(fused.call);
    const size_t input_at = input_operand(node.op), weights_at = weights_operand(node.op),
                 bias_at = bias_operand(node.op);
    const Expr input = quantized_source_like(m.builder()(node.inputs[input_at]), type);
    const Expr weights = quantized_source(m.builder()(node.inputs[weights_at]));
    if (!input || !weights || !weights.is_constant()) return {};
    const Expr given = m.builder()(node.input(bias_at)), bias = given ? as_float_constant(given) : given;
    if (!suits_kernel(weights.type(), node.op, type.dtype, scheme) || (given && !bias)) return {};
    const int64_t axis = weights_spec(node.op)->output_axis;
    const std::vector<double> shifts =
        bias ? bias.tensor().to_doubles() : std::vector<double>(weights.dim(axis).value());
    std::vector<Expr> operands(bias_at + 1, m.builder()(node.inputs[0]));
    operands[input_at] = input;
    operands[weights_at] = with_room_for_bias(weights, axis, shifts, input.type(), type);
    operands[bias_at] = integer_bias(shifts, input, operands[weights_at], type);
    return operands[bias_at] ? fused.build(m, operands, type) : Expr();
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
  using enum Op;
  const QuantizationScheme scheme = context.has_target() ? context.target().scheme : QuantizationScheme::Litert;
  Rule signed_only = quantize_arithmetic({BatchMatMul, Abs, Elu, Exp, Log});
  // ONE's scheme has these on uint8, which neither its interpreter nor LiteRT runs. An NPU does.
  if (!context.has_target() || !context.target().norms.is_final) {
    signed_only.rewrite = [rewrite = signed_only.rewrite](const Match& m) {
      return m.result().dtype() == DType::U8 ? Rewrite() : rewrite(m);
    };
  }
  return {quantized_matmul_to_fully_connected(),
          fuse_quantized_bias(),
          quantize_layer(scheme),
          quantize_arithmetic(
              {Add, Sub, Mul, Mean, Sum, Relu, Relu6, ReluN1To1, Relu0To1, LeakyRelu, Prelu, HardSwish, Gelu}),
          signed_only,
          quantize_scaling(),
          quantize_with_given_scale(scheme)};
}

}  // namespace circlet
