#pragma once

// A layer of a float model, with the weights and the bias that it is going to get. The search measures their noise so.

#include "quantize/calibration/ranges.h"
#include "quantize/plan.h"

namespace circlet::quantizer {

struct RoundedLayer {
  /// What the layer then computes.
  Tensor run(const Tensor& input) const;

  const Node* node;
  OperatorPlan plan;
};

/// Rounds those of the layers that have moments, and weights of their own, as `solve` would.
std::vector<RoundedLayer> rounded_layers(const std::vector<const Node*>& layers, const Statistics& moments,
                                         const Ranges& ranges, const Precisions& precisions, const Target& target,
                                         const Recipe& recipe);

}  // namespace circlet::quantizer
