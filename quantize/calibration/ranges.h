#pragma once

#include <vector>

#include "ir/ops/quantization_rules.h"
#include "quantize/calibration/observers.h"

namespace circlet::quantizer {

/// The real values that each float tensor of a graph is to cover.
class Ranges {
 public:
  Ranges(const Graph& graph, const Statistics& statistics, QuantizationScheme scheme);

  /// Its type as a tensor of uint8, int8 or int16.
  Type type_of(const Value& value, DType dtype) const;
  /// Beyond these bounds, its users cannot tell an element from the bound. A mask needs to reach no lower.
  const Interval& relevant(const Value& value) const { return relevant_[value.id]; }

 private:
  Interval extremes_of(const Value& value) const;
  Interval relevant_to(const Use& use) const;
  Interval range_of(const Value& value, bool is_wide) const;

  const Statistics& statistics_;
  QuantizationScheme scheme_;
  /// By value id.
  std::vector<Interval> relevant_, narrow_, wide_;
};

/// Whether the result has the scale of the operands, and is one of their elements or 0.
bool picks_elements(const Node& node);

}  // namespace circlet::quantizer
