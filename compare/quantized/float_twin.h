#pragma once

#include "ir/model.h"

namespace circlet {

/// Whether any tensor is quantized, or is stored in float16.
bool is_quantized(const Model& model);

/// Whether the same number of their inputs is quantized, and of their outputs.
bool have_ports_alike(const Graph& a, const Graph& b);

/// Makes each quantized input and output float32, by a QUANTIZE behind it or a DEQUANTIZE before it.
void use_float_ports(Graph& graph);

/// The same operators in float32, on the dequantized constants, with no rounding between them. Its `nodes()` and its
/// inputs correspond to the model's by position.
Model float_twin_of(const Model& quantized);

}  // namespace circlet
