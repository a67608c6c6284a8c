#include "quantize/weights/layers.h"

#include <algorithm>

#include "interpreter/quantization.h"
#include "ir/ops/quantization_rules.h"

namespace circlet::quantizer {
namespace {

void correct_bias(std::vector<double>& bias, const Tensor& exact, const Tensor& rounded, const InputMoments& moments) {
  const float *x = exact.as<float>().data(), *y = rounded.as<float>().data();
  for (double& shift : bias) {
    double error = 0;
    for (const double sum : moments.sums) error += (*x++ - *y++) * sum;
    shift += error / static_cast<double>(moments.count);
  }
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

std::array<Encoding, 2> encoded_weights_and_bias(const Node& layer, const Type& input, const LayerFormat& format,
                                                 const InputMoments* moments, const Recipe& recipe) {
  const Value &source = *layer.inputs[weights_operand(layer.op)], *given = layer.input(bias_operand(layer.op));
  const Tensor weights = source.constant->load();
  std::vector<double> bias = bias_of(layer, given);
  const int64_t axis = weights_spec(layer.op)->output_axis;
  const std::optional<Quantization> grid =
      recipe.weights.keeps_grids ? grid_of(weights, axis, format.weights) : std::nullopt;
  Quantization parameters = grid ? *grid : weight_parameters(weights, axis, format.weights, recipe);
  for (size_t i = 0; i < bias.size(); ++i) {
    float& scale = parameters.scales[i % parameters.scales.size()];
    const double least = least_weight_scale(recipe.weights.bias_headroom * bias[i], format.bias, input);
    scale = std::max(scale, static_cast<float>(least));
  }
  const Tensor codes = moments ? rounded_with_feedback(weights, parameters, format.weights, *moments, true, recipe)
                               : quantize(weights, parameters, format.weights.dtype);
  if (moments) correct_bias(bias, weights, dequantize(codes, parameters, DType::F32), *moments);
  const Type type{format.weights.dtype, source.type.shape, shared(std::move(parameters))};
  Encoding shift = encoded_bias(bias, format.bias, input, type);
  shift.name = given ? given->name : source.name + "#bias";
  return {Encoding{type, codes, source.name}, shift};
}

}  // namespace circlet::quantizer
