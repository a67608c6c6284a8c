#pragma once

// The last step: what the integer model has lost.

#include "compare/quantized/quantization_error.h"

namespace circlet::quantizer {

/// The outputs are measured on all the samples, and the single layers on the first.
inline QuantizationError measure(const Model& exact, const Model& quantized, const std::vector<DataSet>& samples,
                                 const Host& host = {}) {
  return measure_quantization_error({"the float model", exact}, {"the quantized model", quantized}, samples,
                                    {.threads = all_cores(), .host = host}, 1);
}

}  // namespace circlet::quantizer
