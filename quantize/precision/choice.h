#pragma once

// Which nodes of a model that is asked for in 8 bits get 16.

#include "quantize/precision/sensitivity.h"
#include "target/target.h"

namespace circlet::quantizer {

/// Whether 8 bits in all of the plan's nodes keep enough of the outputs.
bool is_accurate_enough(const Graph& graph, const PrecisionPlan& plan, const Sensitivity& sensitivity);

/// Widens the layers that repay it most, up to `max_share` of all layers' multiply-adds, and the groups of other
/// operators between them that need it. The nodes in `pinned` stay as they are.
void widen_where_needed(const Graph& graph, PrecisionPlan& plan, const std::set<const Node*>& pinned,
                        const Target& target, double max_share, const Sensitivity& sensitivity, const Host& host);

}  // namespace circlet::quantizer
