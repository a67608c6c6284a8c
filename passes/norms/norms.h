#pragma once

// A normalization becomes one NORM, stays whole while other passes run, and is lowered last.

#include "passes/engine/rule.h"
#include "passes/norms/parameters.h"
#include "passes/norms/plan.h"

namespace circlet {

/// An epsilon up to this may stand outside the root, as MeanVarianceNormalization's does.
inline constexpr float largest_outer_epsilon = 1e-9F;

/// Decomposed normalizations, and the operators that a file holds them as, become NORM.
Rules norm_recognition_rules(const NormPlan& plan);
/// A NORM absorbs the scale and shift after it.
Rules norm_parameter_rules();
/// A NORM absorbs the RESHAPEs around it: that is how GroupNorm is decomposed.
Rule norm_between_reshapes();
/// What `norm` on a tensor of shape `from` is on the same elements in the shape `to`, if it can be said there.
std::optional<Normalization> regrouped(const Normalization& norm, const Shape& from, const Shape& to);

/// Scale and shift go into the weights of the layers that read a NORM, if only layers do.
bool fold_norm_parameters(Graph& graph, PassContext& context);
/// The matched NORM in the form that the plan gives it.
Rewrite lowered_norm(const Match& m, const NormPlan& plan, const Standardize& standardize = {});
Rule lower_norm(const NormPlan& plan);
bool is_lowered_to_primitives(const Node& norm, Graph& graph, const NormPlan& plan);

}  // namespace circlet
