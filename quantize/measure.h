#pragma once

// The last step: what the integer model has lost.

#include "compare/quantized/float_twin.h"
#include "compare/quantized/quantization_error.h"
#include "quantize/annotate.h"

namespace circlet::quantizer {

/// The outputs are measured on all the samples, and the single layers on the first. Quantized ports count as a loss.
inline QuantizationError measure(const Model& exact, const Model& quantized, const std::vector<DataSet>& samples,
                                 const States& states = {}, const Host& host = {}) {
  Model a = exact.clone(), b = quantized.clone();
  use_float_ports(a.main()), use_float_ports(b.main());
  return measure_quantization_error({"the float model", a}, {"the quantized model", b}, samples,
                                    {.threads = all_cores(), .host = host}, 1, states);
}

}  // namespace circlet::quantizer
