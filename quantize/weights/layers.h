#pragma once

#include <array>

#include "quantize/plan.h"
#include "quantize/weights/rounding.h"

namespace circlet::quantizer {

/// The largest code of a bias. Half of an accumulator is left for the products, and an NPU's wide one has 40 bits.
inline double largest_bias(DType dtype) { return dtype == DType::I64 ? 0x1p39 : 0x1p30; }

/// The least scale of a channel's weights with which its bias fits. Weights that are nearly 0 would have a smaller one.
inline double least_weight_scale(double bias, DType dtype, const Type& input) {
  return std::abs(bias) / largest_bias(dtype) / scale_of(input);
}

/// The bias of a layer as real numbers, which are zeros if it has none.
std::vector<double> bias_of(const Node& layer, const Value* bias);
Encoding encoded_bias(const std::vector<double>& bias, DType dtype, const Type& input, const Type& weights);

/// The integer weights and bias of a layer whose input has the type `input`. With `moments`, the weights are rounded
/// with error feedback, and the bias takes back the mean error of the result.
std::array<Encoding, 2> encoded_weights_and_bias(const Node& layer, const Type& input, const LayerFormat& format,
                                                 const InputMoments* moments, const Recipe& recipe);

}  // namespace circlet::quantizer
