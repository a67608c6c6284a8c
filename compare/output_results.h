#pragma once

// What the outputs for one input show.

#include <vector>

#include "compare/inputs/input_generator.h"
#include "compare/runners.h"

namespace circlet {

/// Runs B, and compares its outputs with A's, `a32`. Only a disagreement is rerun in float64.
/// `generator` nudges the inputs to measure the noise. It is null if they were chosen to be exactly what they are.
std::vector<OutputResult> judge_pair(ModelPair& pair, const std::vector<Tensor>& inputs, const std::vector<Tensor>& a32,
                                     InputGenerator* generator, const CompareOptions& options);

/// Compares the outputs of `graph` with stored ones, by the tolerance alone.
std::vector<OutputResult> judge_stored(const Graph& graph, const std::vector<Tensor>& stored,
                                       const std::vector<Tensor>& actual, const CompareOptions& options);

}  // namespace circlet
