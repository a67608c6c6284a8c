#pragma once

// The last step: what the integer model has lost.

#include "compare/quantized/quantization_error.h"
#include "quantize/recipe.h"

namespace circlet::quantizer {

/// The outputs are measured on all the samples, and the single layers on the first. Quantized ports count as a loss.
/// The scores behind a label are measured as one more output, and the label's errors then count only beyond chance.
/// For a model with states, the samples are the frames of one stream.
QuantizationError measure(const Model& exact, const Model& quantized, const std::vector<DataSet>& samples,
                          const Host& host = {});

/// The same for the steps of a decoder, which decode `texts` beside the exported one. The single layers are measured
/// against `exact_steps`, if those are given.
QuantizationError measure_decoder(const Model& exported, const Model* exact_steps, const Model& quantized,
                                  const std::vector<DataSet>& texts, const Host& host = {});

}  // namespace circlet::quantizer
