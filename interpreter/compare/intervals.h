#pragma once

#include <optional>
#include <vector>

#include "interpreter/compare/sizes.h"
#include "ir/graph.h"
#include "ir/interval.h"

namespace circlet {

/// If that operand holds indices: the number of places that they may point at.
std::optional<int64_t> table_size(const Use& use, const Sizes& sizes);

/// Follows bounds on the inputs through a graph's index arithmetic, to see what could go wrong when it runs.
class IntervalAnalysis {
 public:
  IntervalAnalysis(const Graph& graph, Sizes sizes);

  /// How many operators might get an index outside their table, a divisor of 0 or a negative integer exponent.
  int64_t count_hazards(const std::vector<Interval>& inputs);

 private:
  Interval result_of(const Node& node) const;
  bool is_hazard(const Node& node) const;
  Interval operand(const Node& node, size_t index) const;

  const Graph& graph_;
  Sizes sizes_;
  std::vector<const Node*> nodes_;
  /// By the id of a value.
  std::vector<Interval> bounds_;
};

}  // namespace circlet
