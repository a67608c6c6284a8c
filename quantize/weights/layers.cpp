#include "quantize/weights/layers.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "interpreter/quantization.h"
#include "ir/ops/quantization_rules.h"

namespace circlet::quantizer {
namespace {

/// A channel whose weights are nearly 0 would have so small a scale that its bias overflows.
void make_room_for_bias(Quantization& weights, const std::vector<double>& bias, const Type& input) {
  const double largest = input.dtype == DType::I16 ? 0x1p38 : 0x1p29;
  for (size_t i = 0; i < bias.size(); ++i) {
    float& scale = weights.scales[i % weights.scales.size()];
    scale = std::max(scale, static_cast<float>(std::abs(bias[i]) / largest / scale_of(input)));
  }
}

void correct_bias(std::vector<double>& bias, const Tensor& exact, const Tensor& rounded, const InputMoments& moments) {
  const float *x = exact.as<float>().data(), *y = rounded.as<float>().data();
  for (double& shift : bias) {
    double error = 0;
    for (const double sum : moments.sums) error += (*x++ - *y++) * sum;
    shift += error / static_cast<double>(moments.count);
  }
}

}  // namespace

std::array<Value, 2> integer_weights_and_bias(const Node& layer, const Type& input, const WeightFormat& format,
                                              const InputMoments* moments) {
  const Value &source = *layer.inputs[weights_operand(layer.op)], *given = layer.input(bias_operand(layer.op));
  const Tensor weights = source.constant->load();
  const int64_t axis = weights_spec(layer.op)->output_axis, channels = weights.extents()[axis];
  std::vector<double> bias = given ? given->constant->load().to_doubles() : std::vector<double>(channels);

  Quantization parameters = weight_parameters(weights, axis, format);
  make_room_for_bias(parameters, bias, input);
  if (bit_width(format.dtype) > 8) moments = nullptr;
  const Tensor codes = moments ? rounded_with_feedback(weights, parameters, format, *moments, true)
                               : quantize(weights, parameters, format.dtype);
  if (moments) correct_bias(bias, weights, dequantize(codes, parameters, DType::F32), *moments);

  const Type type{format.dtype, source.type.shape, shared(std::move(parameters))};
  const Type bias_type{bias_dtype(input.dtype), {channels}, shared(bias_quantization(input, type))};
  return {Value{.name = source.name, .type = type, .constant = codes},
          Value{.name = given ? given->name : source.name + "#bias",
                .type = bias_type,
                .constant = quantize(Tensor::of({channels}, bias), *bias_type.quantization, bias_type.dtype)}};
}

}  // namespace circlet::quantizer
