#pragma once

// What --weights decides on: activations stay float.

#include "ir/model.h"
#include "quantize/observe.h"
#include "quantize/plan.h"
#include "target/target.h"

namespace circlet::quantizer {

/// By the identity of a layer's weights, which all graphs of a decoder share with the model that was observed.
using WeightMoments = std::map<std::string, const InputMoments*>;
WeightMoments moments_by_weights(const Graph& observed, const Statistics& statistics);

struct WeightsPlan {
  Plan plan;
  /// What the user is to be told of it.
  std::vector<std::string> notices;
};

/// Without moments, each weight is rounded to nearest, and only while it is written.
WeightsPlan solve_weights(const Model& model, DType requested, const WeightMoments& moments, const Target& target,
                          const Recipe& recipe, const Host& host = {});

}  // namespace circlet::quantizer
