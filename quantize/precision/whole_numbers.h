#pragma once

#include "quantize/observe.h"
#include "quantize/precision/precisions.h"

namespace circlet::quantizer {

/// Keeps the whole numbers right that a model carries in floats. A CAST to float gets a type that holds what was seen,
/// since it would wrap, and arithmetic on such numbers stays float if its result is rounded or becomes an index.
void protect_whole_numbers(const Graph& graph, const Statistics& statistics, const Target& target,
                           Precisions& precisions);

}  // namespace circlet::quantizer
