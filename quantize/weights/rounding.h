#pragma once

// How float weights become integers.

#include <span>

#include "quantize/calibration/moments.h"
#include "quantize/kernels.h"

namespace circlet::quantizer {

/// For a number below 2^22. Ties go to the even one, and a compiler can vectorize it.
inline float nearest_code(float x) {
  constexpr float rounder = 0x1.8p23F;
  return x + rounder - rounder;
}

/// The parameters for weights whose output channels lie along `axis`. For 4 bits they are those of the least squared
/// error, in which each element of a row counts by its `importance`, if that is given.
Quantization weight_parameters(const Tensor& weights, int64_t axis, const WeightFormat& format, const Recipe& recipe,
                               std::span<const float> importance = {});

/// If all weights, or those of each channel, are whole multiples of a scale with codes that the format has: the
/// parameters with that scale.
std::optional<Quantization> grid_of(const Tensor& weights, int64_t axis, const WeightFormat& format);

/// For each short row, the one among some slightly wider scales with which error feedback leaves the least noise.
Quantization with_best_scales(const Tensor& weights, Quantization parameters, const WeightFormat& format,
                              const InputMoments& moments, const Recipe& recipe);

/// Rounds the elements of each row in turn, and lets the later ones make up for the error in the layer's result, as in
/// GPTQ. If `is_centred`, the mean of that error is left for the bias to remove.
Tensor rounded_with_feedback(const Tensor& weights, const Quantization& parameters, const WeightFormat& format,
                             const InputMoments& moments, bool is_centred, const Recipe& recipe);

}  // namespace circlet::quantizer
