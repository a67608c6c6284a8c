#pragma once

// Finds the tensors that two float graphs have in common by their values on one input, since a compiler renames them,
// transposes them, and moves scales from one to the next.

#include <array>
#include <map>
#include <optional>
#include <vector>

#include "ir/graph.h"

namespace circlet {

/// How a tensor of the candidate becomes one of the reference: it is scaled by channel, transposed and reshaped.
struct ValueMatch {
  const Value *reference, *candidate;
  /// Of the candidate's axes that are longer than 1. Empty for the identity.
  Ints perm;
  /// For each index of the candidate's last axis, or empty.
  std::vector<float> scales = {}, shifts = {};

  Tensor as_reference(const Tensor& candidate_tensor, const Ints& extents) const;
};

/// Some elements of a transposed tensor, from positions that depend only on its size.
struct Sketch {
  static constexpr int64_t length = 256;
  const Value* value;
  Ints perm;
  double power = 0;
  std::array<float, length> elements = {};
};

/// It keeps only sketches, so the tensors of a run need not stay in memory.
class ValueMatcher {
 public:
  void add_reference(const Value& value, const Tensor& tensor);
  void add_candidate(const Value& value, const Tensor& tensor);
  /// The pairs of float tensors that are each other's nearest.
  std::vector<ValueMatch> nearest_pairs() const;

 private:
  /// By the number of elements.
  std::map<int64_t, std::vector<Sketch>> reference_, candidate_;
};

/// Such a pair with the scales that suit its whole tensors, if those are clearly alike.
std::optional<ValueMatch> confirmed(ValueMatch match, const Tensor& reference, const Tensor& candidate);

}  // namespace circlet
