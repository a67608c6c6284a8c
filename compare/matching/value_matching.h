#pragma once

// Finds the tensors that two float graphs have in common by their values on one input, since a compiler renames them,
// transposes them, and moves scales from one to the next.

#include <unordered_map>
#include <vector>

#include "ir/graph.h"

namespace circlet {

/// What the nodes of a graph gave in one run.
using TensorTrace = std::unordered_map<const Value*, Tensor>;

/// How a tensor of the candidate becomes one of the reference: it is scaled by channel, transposed and reshaped.
struct ValueMatch {
  const Value *reference, *candidate;
  /// Of the candidate's axes that are longer than 1. Empty for the identity.
  Ints perm;
  /// For each index of the candidate's last axis, or empty.
  std::vector<float> scales = {}, shifts = {};

  Tensor as_reference(const Tensor& candidate_tensor, const Ints& extents) const;
};

/// The pairs of float tensors that are each other's nearest, and clearly alike.
std::vector<ValueMatch> match_by_values(const TensorTrace& reference, const TensorTrace& candidate);

}  // namespace circlet
