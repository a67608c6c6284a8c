#pragma once

#include <optional>
#include <vector>

#include "compare/inputs/dim_bindings.h"
#include "ir/analysis/ranges.h"
#include "ir/graph.h"

namespace circlet {

/// If that operand holds indices: the number of places that they may point at.
std::optional<int64_t> table_size(const Use& use, const DimBindings& dims);

/// Follows bounds on the inputs through a graph's index arithmetic, to see what could go wrong when it runs.
class HazardAnalysis {
 public:
  HazardAnalysis(const Graph& graph, DimBindings dims);

  /// How many operators might get an index outside their table, a divisor of 0 or a negative integer exponent.
  int64_t count_hazards(const std::vector<Interval>& inputs);

 private:
  bool is_hazard(const Node& node);

  const Graph& graph_;
  DimBindings dims_;
  std::vector<const Node*> nodes_;
  RangeAnalysis ranges_;
};

}  // namespace circlet
