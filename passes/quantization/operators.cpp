// A quantized kernel computes what the float one does between DEQUANTIZE and QUANTIZE, up to the rounding of the last
// step. These rules keep to the parameters for which LiteRT's kernels do.
#include <algorithm>
#include <cmath>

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

/// By how much the kernel scales its integers into the result's. Empty if it cannot scale at all, but would have to.
std::optional<double> rescaling(Op op, const std::vector<Expr>& x, const Type& result) {
  switch (op) {
    case Op::Add:
    case Op::Sub: return std::max(scale_of(x[0].type()), scale_of(x[1].type())) / scale_of(result);
    case Op::Mul: return scale_of(x[0].type()) * scale_of(x[1].type()) / scale_of(result);
    case Op::AveragePool2D: return same_quantization(x[0].type(), result) ? std::optional(1.0) : std::nullopt;
    default: return scale_of(x[0].type()) / scale_of(result);
  }
}

Rule quantize_arithmetic() {
  const QuantizedCall fused({Op::Add, Op::Sub, Op::Mul, Op::AveragePool2D, Op::Mean, Op::Relu, Op::Relu6});
  return quantizing_rule("quantize_arithmetic", fused.pattern, [=](const Match& m, const Type& type) -> Expr {
    const Node& node = m.node(fused.call);
    std::vector<Expr> operands;
    for (const Value* input : node.inputs) {
      operands.push_back(is_float(input->type.dtype) ? quantized_source_like(m.builder()(input), type)
                                                     : m.builder()(input));
      if (!operands.back()) return {};
    }
    const std::optional<double> factor = rescaling(node.op, operands, type);
    return factor && is_fixed_point_factor(*factor) ? fused.build(m, operands, type) : Expr();
  });
}

/// uint8 weights have one scale. int8 weights are symmetric, and may have one for each output channel.
bool suits_kernel(const Type& weights, Op op) {
  const Quantization& params = *weights.quantization;
  if (weights.dtype == DType::U8) return !params.is_per_axis();
  const bool is_symmetric = std::ranges::count(params.zero_points, 0) == std::ssize(params.zero_points);
  return is_symmetric && (!params.is_per_axis() || params.axis == weights_spec(op)->output_axis);
}

/// The bias as int32, in steps of the input's scale times the weights'. Empty if a kernel cannot work with those.
Expr integer_bias(Expr bias, Expr input, Expr weights, const Type& result) {
  // Half of the range is left for the products.
  constexpr double largest = 1 << 30;
  Quantization params{weights.type().quantization->scales, {}};
  params.zero_points.resize(params.scales.size());
  for (float& scale : params.scales) scale *= static_cast<float>(scale_of(input.type()));
  std::vector<double> steps = bias ? bias.tensor().to_doubles() : std::vector<double>(result.shape.back().value());
  for (size_t i = 0; i < steps.size(); ++i) {
    const float scale = params.scales[params.is_per_axis() ? i : 0];
    const double exact = steps[i] / scale, factor = scale / scale_of(result);
    steps[i] = std::round(exact);
    // A bias that was not quantized so must not move the result by a visible part of a step.
    const bool holds = std::abs(steps[i]) <= largest && std::abs(steps[i] - exact) * factor <= 1.0 / 16;
    if (!holds || !std::isnormal(scale) || !is_fixed_point_factor(factor)) return {};
  }
  return input.builder().constant(Tensor::of({std::ssize(steps)}, steps).converted(DType::I32),
                                  std::make_shared<const Quantization>(std::move(params)));
}

/// A constant, or one that is dequantized, as a float constant. Empty for anything else.
Expr as_float_constant(Expr x) {
  const Expr integers = quantized_source(x);
  if (integers && integers.is_constant()) return dequantized_constant(integers);
  return x.is_constant() ? x : Expr();
}

Rule quantize_layer() {
  const QuantizedCall fused(ops_with(OperandRole::Weights));
  return quantizing_rule("quantize_layer", fused.pattern, [=](const Match& m, const Type& type) -> Expr {
    const Node& node = m.node(fused.call);
    const size_t input_at = input_operand(node.op), weights_at = weights_operand(node.op),
                 bias_at = bias_operand(node.op);
    const Expr input = quantized_source_like(m.builder()(node.inputs[input_at]), type);
    const Expr weights = quantized_source(m.builder()(node.inputs[weights_at]));
    if (!input || !weights || !weights.is_constant() || weights.dtype() != type.dtype) return {};
    const Expr given = m.builder()(node.input(bias_at)), bias = given ? as_float_constant(given) : given;
    if (!suits_kernel(weights.type(), node.op) || (given && !bias)) return {};

    std::vector<Expr> operands(bias_at + 1, m.builder()(node.inputs[0]));
    operands[input_at] = input;
    operands[weights_at] = weights;
    operands[bias_at] = integer_bias(bias, input, weights, type);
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

Rules quantized_operator_rules() {
  return {quantized_matmul_to_fully_connected(), fuse_quantized_bias(), quantize_layer(), quantize_arithmetic()};
}

}  // namespace circlet
