#pragma once

// The first divergence: where inside two models a difference at their outputs begins.

#include "compare/matching/reproducer.h"

namespace circlet {

struct Divergence {
  /// The tensor in one of the models.
  struct Place {
    std::string tensor;
    Type type;
    /// The operators that lead to it from tensors that agree, as errors name them. The last computes it.
    std::vector<std::string> operators;
  };
  Place a, b;
  /// The subgraphs of both models around it, if they differ in isolation as well.
  std::optional<Mismatch> reproducer = {};
};

/// The first tensor that differs under every layout mapping, and whose difference reaches an output.
/// Empty if the mismatch is not one of values or shapes that both models compute, as when B rejects the input.
std::optional<Divergence> find_first_divergence(const Mismatch& mismatch, const CompareOptions& options);

}  // namespace circlet
