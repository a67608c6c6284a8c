#pragma once

// A discontinuity, such as FLOOR, a comparison or ARG_MAX, turns a rounding error into a whole unit. Whether that
// excuses a difference depends on how the discontinuity's operands were computed.

#include <vector>

#include "ir/graph.h"

namespace circlet {

/// Whether the operator is discontinuous in its operands.
bool is_discontinuous(const Node& node);
/// Whether the node has only one right result for given operands: it is integer arithmetic, moves elements, or is
/// float32 arithmetic that IEEE 754 rounds correctly.
bool is_exactly_defined(const Node& node);

struct Provenance {
  /// It comes from whole numbers and constants by exactly defined operators, so every runtime gives the same bits.
  bool is_exact = true;
  /// It holds integers or booleans, in whatever type.
  bool is_discrete = false;
  /// Some discontinuity leads to it.
  bool has_discontinuity = false;
  /// One of those reads a value that is rounded.
  bool has_rounded_discontinuity = false;
  /// One of those cannot be tipped by jitter: it tests equality, quantizes, or is in a subgraph.
  bool has_hidden_discontinuity = false;

  /// Whether another correct implementation may give a slightly different value.
  bool is_rounded() const { return !is_exact && !is_discrete; }
};

/// By value id, for a run of `graph` on `inputs`.
std::vector<Provenance> provenance_in(const Graph& graph, const std::vector<Tensor>& inputs);

}  // namespace circlet
