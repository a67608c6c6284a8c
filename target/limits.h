#pragma once

// The constraints that have parameters: a target's file bounds the measures of a node.

#include <optional>
#include <span>

#include "target/target.h"

namespace circlet {

/// Something to count or to measure in a node, such as its stride.
struct Measure {
  std::string_view name;
  /// Empty for all.
  std::vector<Op> ops;
  /// Completes "it with ...". It may hold {} for the value.
  std::string_view phrase;
  /// One for each axis or tensor that it looks at. Throws Unsupported if one is known only at run time.
  std::vector<double> (*values)(const Node&);

  bool applies_to(Op op) const;
};

std::span<const Measure> all_measures();

/// A value of a node's measure that a bound does not allow. NaN if it is known only at run time.
struct Excess {
  const Bound* bound;
  double value;

  std::string_view measure() const { return bound->measure->name; }
  /// Such as "with a stride of 4 (at most 3)".
  std::string text() const;
};

/// In the order of the target's file.
std::vector<Excess> find_excesses(const Target& target, const Node& node);

/// The first of its operands and results that has a type which the target leaves to the CPU. Null if there is none.
const Value* of_cpu_type(const Target& target, const Node& node);

}  // namespace circlet
