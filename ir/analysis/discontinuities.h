#pragma once

// x * 3 / 41 and x * (3 / 41) differ in the last bit, and by a whole unit once they are truncated.

#include <unordered_map>

#include "ir/graph.h"

namespace circlet {

/// Whether a node's result depends on the order of its sums or on an approximation, so that no two runtimes agree on
/// its last bit. That is so for a softmax, a normalization, and a layer with trained weights.
bool is_irreproducible(const Node& node);

/// Finds the floats whose last bit can decide a truncation, a rounding, a sign, a comparison or a shape.
/// Answers are kept, so all queries together take linear time. Rewrites that preserve values leave them valid.
class Discontinuities {
 public:
  /// The outputs of a subgraph have readers that cannot be seen.
  explicit Discontinuities(bool is_subgraph) : is_subgraph_(is_subgraph) {}

  /// Whether such a reader follows `value`, with no irreproducible node in between.
  bool follow(const Value* value);

 private:
  bool is_subgraph_;
  /// By value id.
  std::unordered_map<size_t, bool> answers_;
};

}  // namespace circlet
