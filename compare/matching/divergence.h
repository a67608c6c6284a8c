#pragma once

// Where inside two models a difference at their outputs begins.

#include "compare/mismatch.h"

namespace circlet {

struct Divergence {
  /// The tensor in one of the models.
  struct Place {
    std::string tensor;
    Type type;
    /// Those that lead to it from tensors that agree, as errors name them. The last computes it.
    std::vector<std::string> operators;
  };
  Place a, b;
  /// The piece of both models around it, if that differs by itself as well.
  std::optional<Mismatch> reproducer = {};
};

/// The first tensor that differs under every reading, and from which the difference runs on to an output.
/// Empty if the fault is not one of values or shapes that both models compute, as when B rejects the input.
std::optional<Divergence> find_first_divergence(const Mismatch& mismatch, const CompareOptions& options);

}  // namespace circlet
