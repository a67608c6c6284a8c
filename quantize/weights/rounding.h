#pragma once

// How float weights become integers.

#include <span>
#include <vector>

#include "quantize/weights/moments.h"
#include "target/target.h"

namespace circlet::quantizer {

struct WeightFormat {
  DType dtype;
  /// A block has 32 neighbours along the last axis.
  Granularity granularity;

  /// Signed weights are symmetric, and leave their lowest code unused unless they have only 4 bits.
  std::pair<float, float> codes() const;
};

/// The parameters for weights whose output channels lie along `axis`. For 4 bits they are those of the least squared
/// error, in which each element of a row counts by its `importance`, if that is given.
Quantization weight_parameters(const Tensor& weights, int64_t axis, const WeightFormat& format,
                               std::span<const float> importance = {});

/// Rounds the elements of each row in turn, and lets the later ones make up for the error in the layer's result, as in
/// GPTQ. If `is_centred`, the mean of that error is left for the bias to remove.
Tensor rounded_with_feedback(const Tensor& weights, const Quantization& parameters, const WeightFormat& format,
                             const InputMoments& moments, bool is_centred);

}  // namespace circlet::quantizer
