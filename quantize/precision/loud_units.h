#pragma once

// In the hidden layer of a transformer's block, a handful of units reach ten times what the others do. No scale passes
// through a GELU, so those units get two small layers of their own, and the rest can have 8 bits.

#include "quantize/observe.h"

namespace circlet::quantizer {

/// The tensors of the quiet units keep their names, and `statistics` forgets them. Returns whether it split any layer.
bool split_loud_units(Graph& graph, Statistics& statistics, const Recipe& recipe);

}  // namespace circlet::quantizer
