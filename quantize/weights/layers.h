#pragma once

#include <array>

#include "quantize/weights/rounding.h"

namespace circlet::quantizer {

/// The integer weights and bias of a layer whose input has the type `input`. With `moments`, the weights are rounded
/// with error feedback, and the bias takes back the mean error of the result.
std::array<Value, 2> integer_weights_and_bias(const Node& layer, const Type& input, const WeightFormat& format,
                                              const InputMoments* moments);

}  // namespace circlet::quantizer
