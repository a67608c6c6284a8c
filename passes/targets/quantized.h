#pragma once

// What a target lacks of quantized operators.

#include "passes/targets/target.h"

namespace circlet {

/// A quantized operator as the float one, between DEQUANTIZE and QUANTIZE.
Rule compute_on_real_numbers();

/// onert quantizes floats only to unsigned bytes, requantizes only between the two kinds of bytes, and dequantizes
/// with the first scale alone.
std::vector<Trap> quantization_traps_of_onert();

}  // namespace circlet
