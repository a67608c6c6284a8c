#pragma once

// Rewrites of the float graph that make it fit for integers. Each is exact, or errs by far less than a step.

#include "ir/build/builder.h"
#include "quantize/calibration/ranges.h"
#include "quantize/precision/plan.h"
#include "target/target.h"

namespace circlet::quantizer {

/// Makes masks finite, and removes the guards against the NaN that infinite ones can cause.
void make_finite(Graph& graph);

/// Where a few channels set the range of a layer's input or result, scales them down by a MUL and up again in the
/// weights, as SmoothQuant does. `statistics` learns the new tensors, and `plan` the new nodes.
void equalize_channels(Graph& graph, const Ranges& ranges, Statistics& statistics, PrecisionPlan& plan);

/// Gives each decomposed normalization in 16 bits the cheapest form that holds the variances which were seen.
void strengthen_norms(Graph& graph, const Target& target, Statistics& statistics, PrecisionPlan& plan);

/// Finds for each node of the plan a type in which the target takes it or a decomposition of it. A node that has none
/// leaves the plan, and stays float.
void fit_to_kernels(Graph& graph, const Target& target, Statistics& statistics, PrecisionPlan& plan, DType narrow,
                    bool may_widen, bool may_decompose);

/// Replaces a node's result by what `build` makes, in the type `dtype`, if the target takes all of that.
/// `build` may decline with an empty Expr.
bool replace_in_plan(Graph& graph, const Node& node, DType dtype, const Target& target, Statistics& statistics,
                     PrecisionPlan& plan, const std::function<Expr(Builder&)>& build);

}  // namespace circlet::quantizer
