#pragma once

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

/// Gives layers that read one constant the same integer weights, and each its bias. Their plans must have the types of
/// their inputs. With `moments`, the weights are rounded with error feedback, and the biases take back the mean error.
void plan_weights_and_biases(const std::vector<std::pair<const Node*, OperatorPlan*>>& layers,
                             const LayerFormat& format, const InputMoments* moments, const Recipe& recipe);

}  // namespace circlet::quantizer
