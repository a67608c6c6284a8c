#pragma once

// Which operators of a model that is asked for in 8 bits get 16.

#include <set>

#include "quantize/precision/precisions.h"
#include "quantize/precision/sensitivity.h"

namespace circlet::quantizer {

/// Gives `noises_of` these parts.
using Sensitivity = std::function<std::vector<double>(const std::vector<Part>&)>;

/// Whether 8 bits in all operators that have them keep enough of the outputs.
bool is_accurate_enough(const Graph& graph, const Precisions& precisions, const Sensitivity& sensitivity,
                        const Recipe& recipe);

/// Widens the layers that repay it most, up to the recipe's share of all layers' multiply-adds, and the groups of other
/// operators between them that need it. The operators in `pinned` stay as they are.
Precisions widened_where_needed(const Graph& graph, Precisions precisions, const std::set<const Node*>& pinned,
                                const Sensitivity& sensitivity, const Target& target, const Recipe& recipe);

}  // namespace circlet::quantizer
