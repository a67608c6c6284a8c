#pragma once

#include "quantize/calibration/ranges.h"
#include "quantize/precision/plan.h"
#include "quantize/weights/moments.h"
#include "target/target.h"

namespace circlet::quantizer {

/// The graph with each node in the type that the plan gives it, and a QUANTIZE wherever the type changes. Its inputs
/// and outputs stay float. Without `moments`, weights are rounded to nearest.
Graph integer_graph(const Graph& graph, const PrecisionPlan& plan, const Ranges& ranges, const MomentsObserver* moments,
                    const Target& target, int threads);

}  // namespace circlet::quantizer
