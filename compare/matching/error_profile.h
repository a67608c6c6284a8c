#pragma once

// How far two models are apart at each tensor that both compute.

#include "compare/matching/divergence.h"

namespace circlet {

struct ErrorProfile {
  struct Point {
    /// Among the operators of A's main graph.
    int64_t position;
    std::string tensor, op;
    /// As `LayoutMapping::error`.
    double error;
    /// Whether it is a difference that does no harm to the outputs, as when a scale has moved into later weights.
    bool is_absorbed;
  };
  /// The name of the sample whose input was taken.
  std::string input = {};
  int64_t operators = 0;
  std::vector<Point> points = {};
};

/// In float32, on the input that showed a mismatch, or else on the first that both accepted. Empty if there is neither.
ErrorProfile profile_errors(const Model& a, const Model& b, const Comparison& comparison,
                            const std::optional<Divergence>& divergence, const CompareOptions& options);

}  // namespace circlet
