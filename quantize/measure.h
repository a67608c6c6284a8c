#pragma once

// The last step: what the integer model has lost.

#include "compare/quantized/quantization_error.h"
#include "quantize/annotate.h"

namespace circlet::quantizer {

/// The outputs are measured on all the samples, and the single layers on the first. Quantized ports count as a loss.
/// The scores behind a label are measured as one more output, and the label's errors then count only beyond chance.
QuantizationError measure(const Model& exact, const Model& quantized, const std::vector<DataSet>& samples,
                          const States& states = {}, const Host& host = {});

}  // namespace circlet::quantizer
