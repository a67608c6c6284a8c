#pragma once

// Extracts the same subgraph from two models, as two models that can be compared in isolation.

#include "compare/matching/matched_tensors.h"

namespace circlet {

/// What a value is computed from.
struct Ancestry {
  /// In topological order.
  std::vector<const Node*> nodes;
  /// The inputs of the graph, and the values for which `stops_at` held.
  std::vector<const Value*> sources;
};

Ancestry ancestry_of(const Value* value, const std::function<bool(const Value*)>& stops_at);

struct Reproducer {
  Model a, b;
};

/// What leads from `entries` to `exit` in each model, with the ports of both laid out as in A.
/// The values in `frozen` become constants. Together with the entries they must be all that `exit` needs.
Reproducer extract_reproducer(const MatchedTensors& matches, const std::vector<const TensorMatch*>& entries,
                              const TensorMatch& exit, const std::vector<const Value*>& frozen = {});

/// Two models that differ, with the evidence.
struct Mismatch {
  Reproducer models;
  /// Its outcome is Different.
  Comparison comparison;
  /// If the models are one normalization alone, its node in A as errors name it.
  std::string norm = {};

  const SampleResult& sample() const { return *comparison.first_mismatch(); }
};

}  // namespace circlet
