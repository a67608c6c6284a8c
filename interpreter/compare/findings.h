#pragma once

// What the outputs for one input show.

#include <vector>

#include "interpreter/compare/runners.h"
#include "interpreter/compare/samples.h"

namespace circlet {

/// Runs B, and holds its outputs against A's, `a32`. Only a disagreement is taken to float64.
std::vector<Finding> judge_pair(ModelPair& pair, const std::vector<Tensor>& inputs, const std::vector<Tensor>& a32,
                                Sampler& sampler, const CompareOptions& options);

/// Holds the outputs of `graph` against stored ones, by the tolerance alone.
std::vector<Finding> judge_stored(const Graph& graph, const std::vector<Tensor>& stored,
                                  const std::vector<Tensor>& actual, const CompareOptions& options);

}  // namespace circlet
