#pragma once

// A hazard is an operator that might get an index outside its table, a divisor of 0 or a negative integer exponent.

#include <optional>
#include <vector>

#include "compare/inputs/dim_bindings.h"
#include "ir/analysis/ranges.h"
#include "ir/graph.h"

namespace circlet {

/// If that operand holds indices: the number of places that they may point at.
std::optional<int64_t> table_size(const Use& use, const DimBindings& dims);

/// Some possible hazards, with all that computes their operands.
struct HazardSlice {
  /// Positions among the graph's inputs.
  std::vector<size_t> inputs;
  /// In topological order.
  std::vector<const Node*> nodes;
};

/// The slices that read an input. No two share one, so each can be analysed alone.
std::vector<HazardSlice> hazard_slices(const Graph& graph, const DimBindings& dims);

/// Follows bounds on the inputs of a slice through its index arithmetic. Its arguments must outlive it.
class HazardAnalysis {
 public:
  HazardAnalysis(const Graph& graph, const HazardSlice& slice, const DimBindings& dims);

  /// `bounds` has one entry for each input of the slice.
  int64_t count_hazards(const std::vector<Interval>& bounds);

 private:
  bool is_hazard(const Node& node);

  const HazardSlice& slice_;
  const DimBindings& dims_;
  std::vector<const Value*> inputs_;
  RangeAnalysis ranges_;
};

}  // namespace circlet
