#include "quantize/weights/layers.h"

#include <algorithm>

#include "interpreter/evaluate.h"
#include "interpreter/quantization.h"
#include "ir/ops/quantization_rules.h"

namespace circlet::quantizer {
namespace {

void correct_bias(std::vector<double>& bias, const Tensor& exact, const Tensor& rounded, const InputMoments& moments) {
  const float *x = exact.as<float>().data(), *y = rounded.as<float>().data();
  for (int64_t row = 0; row < std::ssize(bias); ++row) {
    const int64_t group = row * moments.groups / std::ssize(bias);
    double error = 0;
    for (const double sum : std::span(moments.sums).subspan(group * moments.depth(), moments.depth()))
      error += (*x++ - *y++) * sum;
    bias[row] += error / static_cast<double>(moments.count);
  }
}

/// Between the weights of a depthwise convolution and the same with a row for each channel, as other layers have them.
Tensor with_ends_swapped(const Tensor& filter) {
  return evaluate(Op::Transpose, std::array{filter, Tensor::of<int32_t>({4}, {3, 1, 2, 0})}, {})[0];
}

}  // namespace

std::vector<double> bias_of(const Node& layer, const Value* bias) {
  const Dim& channels = layer.inputs[weights_operand(layer.op)]->type.shape[weights_spec(layer.op)->output_axis];
  return bias ? bias->constant->load().to_doubles() : std::vector<double>(channels.value());
}

Encoding encoded_bias(const std::vector<double>& bias, DType dtype, const Type& input, const Type& weights) {
  const Type type{dtype, {std::ssize(bias)}, shared(bias_quantization(input, weights))};
  return {type, quantize(Tensor::of({std::ssize(bias)}, bias), *type.quantization, dtype)};
}

void plan_weights_and_biases(const std::vector<std::pair<const Node*, OperatorPlan*>>& layers,
                             const LayerFormat& format, const InputMoments* moments, const Recipe& recipe) {
  const Op op = layers[0].first->op;
  const Value& source = *layers[0].first->inputs[weights_operand(op)];
  const Tensor weights = source.constant->load();
  const int64_t axis = weights_spec(op)->output_axis;
  const std::optional<Quantization> grid =
      recipe.weights.keeps_grids ? grid_of(weights, axis, format.weights) : std::nullopt;
  Quantization parameters = grid ? *grid : weight_parameters(weights, axis, format.weights, recipe);
  for (const auto& [layer, plan] : layers) {
    const Type& input = plan->operands[input_operand(op)].type;
    for (size_t i = 0; const double shift : bias_of(*layer, layer->input(bias_operand(op)))) {
      float& scale = parameters.scales[i++ % parameters.scales.size()];
      const double least = least_weight_scale(recipe.weights.bias_headroom * shift, format.bias, input);
      scale = std::max(scale, static_cast<float>(least));
    }
  }
  const auto swapped = [&](const Tensor& filter) { return axis == 0 || !moments ? filter : with_ends_swapped(filter); };
  const Tensor exact = swapped(weights);
  if (moments && !grid) parameters = with_best_scales(exact, std::move(parameters), format.weights, *moments, recipe);
  const Tensor codes = moments
                           ? swapped(rounded_with_feedback(exact, parameters, format.weights, *moments, true, recipe))
                           : quantize(weights, parameters, format.weights.dtype);
  const Tensor rounded = moments ? swapped(dequantize(codes, parameters, DType::F32)) : weights;
  const Encoding encoded{{format.weights.dtype, source.type.shape, shared(std::move(parameters))}, codes, source.name};
  for (const auto& [layer, plan] : layers) {
    const Value* given = layer->input(bias_operand(op));
    std::vector<double> bias = bias_of(*layer, given);
    if (moments) correct_bias(bias, exact, rounded, *moments);
    plan->operands.resize(bias_operand(op) + 1);
    plan->operands[weights_operand(op)] = encoded;
    plan->operands.back() = encoded_bias(bias, format.bias, plan->operands[input_operand(op)].type, encoded.type);
    plan->operands.back().name = given ? given->name : source.name + "#bias";
  }
}

}  // namespace circlet::quantizer
