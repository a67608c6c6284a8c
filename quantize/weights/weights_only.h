#pragma once

// What --weights decides on: activations stay float.

#include "ir/model.h"
#include "quantize/observe.h"
#include "quantize/plan.h"
#include "target/target.h"

namespace circlet::quantizer {

/// By the identity of a layer's weights, which all graphs of a decoder share with the model that was observed.
using WeightMoments = std::map<std::string, std::shared_ptr<const InputMoments>>;
WeightMoments moments_by_weights(const Graph& observed, const Statistics& statistics);

/// What samples have shown of a model's weights.
struct WeightEvidence {
  /// Without any, each weight is rounded to nearest, and only while it is written.
  WeightMoments moments = {};
  /// What the outputs lose if that constant alone has those values. Without it, 4 bits go to all that can have them.
  std::function<double(const Constant& exact, const Tensor& rounded)> noise_of = {};
};

struct WeightsPlan {
  Plan plan;
  /// What the user is to be told of it.
  std::vector<std::string> notices;
};

WeightsPlan solve_weights(const Model& model, DType requested, const WeightEvidence& evidence, const Target& target,
                          const Recipe& recipe, const Host& host = {});

}  // namespace circlet::quantizer
