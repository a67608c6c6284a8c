#pragma once

#include "ir/graph.h"

namespace circlet {

/// The distance between neighbouring values of an output that is quantized (1), or comes from a DEQUANTIZE and was
/// only moved since (its scale). 0 for any other.
double quantization_step(const Value& output);

/// Stored data as a model takes or gives it: bfloat16 and float64 become float32 in a model that is imported.
Tensor as_imported(const Tensor& stored, const Type& port);

}  // namespace circlet
