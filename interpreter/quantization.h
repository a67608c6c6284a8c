#pragma once

#include "ir/graph.h"
#include "ir/types/tensor.h"

namespace circlet {

/// The dequantized values of `stored`, as floats of type `real`.
Tensor dequantize(const Tensor& stored, const Quantization& quantization, DType real);
/// A quantized value as one of float32. A constant is dequantized each time that it is loaded.
Value dequantized_value(const Value& quantized);

/// The nearest integers of type `stored`. Halves round away from zero, and what does not fit saturates.
Tensor quantize(const Tensor& real, const Quantization& quantization, DType stored);

}  // namespace circlet
