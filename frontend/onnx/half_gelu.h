#pragma once

#include "ir/graph.h"

namespace circlet::from_onnx {

/// In a model of 16-bit floats, GELU's constants are rounded too far for it to be recognized. Where a whole GELU is
/// spelled with such roundings, gives it the exact constants. Other readers of the same constants keep their values.
void restore_gelu_constants(Graph& graph);

}  // namespace circlet::from_onnx
