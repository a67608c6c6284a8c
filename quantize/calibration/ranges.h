#pragma once

#include <unordered_map>

#include "quantize/annotate.h"
#include "quantize/observe.h"
#include "target/target.h"

namespace circlet::quantizer {

/// The real values that each float tensor of a model is to cover. All that it is given must outlive it.
class Ranges {
 public:
  Ranges(const Model& model, const ScaleGroups& groups, const Statistics& statistics, const Target& target,
         const Recipe& recipe);

  /// Its type as a tensor of uint8, int8 or int16. Throws if nothing is known of its values.
  Type type_of(const Value& value, DType dtype) const;
  /// The same for the range of its group, even where its operator prescribes another.
  Type type_of_group(const Value& value, DType dtype) const;
  /// Beyond these bounds, its users cannot tell an element from the bound. A mask needs to go no lower.
  const Interval& relevant(const Value& value) const { return relevant_.at(&value); }
  /// Whether it is an output, or holds the scores that one is picked or computed from.
  bool decides_output(const Value& value) const { return deciding_.contains(&value); }

 private:
  /// For 8 bits, and for 16.
  struct Widths {
    Interval narrow, wide;
  };

  Interval extremes_of(const Value& value) const;
  Interval relevant_to(const Use& use) const;
  Widths own_range(const Value& value, const TensorStatistics& seen) const;

  const ScaleGroups& groups_;
  const Statistics& statistics_;
  const Target& target_;
  const Recipe& recipe_;
  std::unordered_map<const Value*, Interval> relevant_;
  std::set<const Value*> deciding_;
  /// Those of which only a REDUCE_MAX keeps anything, which is just what clipping would cut off.
  std::set<const Value*> pooled_;
  std::unordered_map<const Value*, Widths> of_constants_;
  std::map<std::string, Widths> of_groups_;
};

}  // namespace circlet::quantizer
