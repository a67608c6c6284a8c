#pragma once

// Other precisions to try when a quantized model turns out to be ruined. Each leaves the operators in `pinned` as they
// are.

#include "quantize/precision/choice.h"

namespace circlet::quantizer {

/// 16 bits for all operators but the layers, or for those too.
Precisions widened(const Graph& graph, Precisions precisions, const std::set<const Node*>& pinned, bool with_layers);

/// Float for the operators beside a tensor whose rounding alone is more than the outputs can bear.
Precisions with_fewest_floats(const Graph& graph, Precisions precisions, const std::set<const Node*>& pinned,
                              const Sensitivity& sensitivity, const Recipe& recipe);

}  // namespace circlet::quantizer
