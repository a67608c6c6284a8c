// Weights of 8 bits are all that most targets have. A second layer, whose weights are what the first one's lose, gives
// a layer about 16.

#include "interpreter/quantization.h"
#include "passes/quantize/quantize.h"
#include "passes/quantize/state.h"
#include "quantize/weights/rounding.h"

namespace circlet {
namespace {

Expr with_residual_layer(const Match& m, const quantizer::WeightFormat& format, const quantizer::Recipe& recipe) {
  const Node& layer = m.root();
  Builder& builder = m.builder();
  const Expr weights = m.input(weights_operand(layer.op));
  const Tensor exact = weights.tensor();
  const Quantization grid = weight_parameters(exact, weights_spec(layer.op)->output_axis, format, recipe);
  const Tensor coarse = dequantize(quantize(exact, grid, format.dtype), grid, DType::F32);
  const Tensor fine(DType::F32, exact.extents());
  std::ranges::transform(exact.as<float>(), coarse.as<float>(), fine.as<float>().begin(), std::minus());

  const Activation activation = layer.attributes[attr::activation];
  const Attributes linear =
      activation == Activation::None ? layer.attributes : layer.attributes.with(attr::activation(Activation::None));
  std::vector<Expr> operands = m.inputs();
  operands[weights_operand(layer.op)] = builder.constant(coarse, nullptr, weights.value()->name);
  const Expr first = builder.add(layer.op, operands, linear);
  operands[weights_operand(layer.op)] = builder.constant(fine, nullptr, weights.value()->name + "#residual");
  if (bias_operand(layer.op) < operands.size())
    operands[bias_operand(layer.op)] = builder.filled({first.dim(-1).value()}, 0);
  return builder.add(Op::Add, {first, builder.add(layer.op, operands, linear)}, {attr::activation(activation)});
}

}  // namespace

bool add_residual_layers(Graph& graph, PassContext& context) {
  const QuantizationState& state = *context.quantization;
  int64_t layers = 0, weights = 0;
  const auto rewrite = [&](const Match& m) -> Rewrite {
    const Node& layer = m.root();
    if (state.precisions.of(&layer) != DType::I16) return {};
    const quantizer::Precision& precision = state.precisions.operators.at(layer.output()->name);
    std::optional<quantizer::LayerFormat> format =
        precision.has_residual ? quantizer::layer_format(context.target(), layer, DType::I16) : std::nullopt;
    if (!format || bit_width(format->weights.dtype) > 8) return {};
    if (precision.is_per_tensor) format->weights.granularity = Granularity::Tensor;
    ++layers, weights += layer.inputs[weights_operand(layer.op)]->constant->size();
    return with_residual_layer(m, format->weights, state.recipe);
  };
  if (!pattern_pass({{"add_residual_layers", m_any_op(ops_with(OperandRole::Weights)), rewrite}})(graph, context))
    return false;
  context.notify(fmt::format(
      "the layers whose weights lose most get a second layer that adds it back: {} more, with {} bytes of weights",
      layers, weights));
  return true;
}

}  // namespace circlet
