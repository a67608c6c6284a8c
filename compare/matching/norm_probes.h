#pragma once

// No input of a model can shrink the variance at an inner layer, so each normalization is also compared alone.

#include "compare/matching/reproducer.h"

namespace circlet {

struct NormProbes {
  /// How many of A's normalizations were compared.
  int64_t compared = 0;
  /// The anchor nodes of those that have no counterpart in B, or none that can be extracted.
  std::vector<std::string> unmatched = {};
  /// The anchor nodes of those whose tiny epsilon B has moved inside the root. They are spared the minute spread.
  std::vector<std::string> moved_epsilons = {};
  /// The first that differs. Later ones are not tried.
  std::optional<Mismatch> mismatch = {};
};

/// `inputs` are any on which the two models agree: they show how the tensors of one are laid out in the other.
NormProbes probe_norms(ModelPair& models, const std::vector<Tensor>& inputs, const CompareOptions& options);

}  // namespace circlet
