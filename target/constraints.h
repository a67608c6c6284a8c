#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace circlet {

/// A way to use an operator that some target rejects or, worse, computes wrongly. A target names those that it has,
/// and passes/legalize/*workarounds.cpp have the rewrites for them.
struct Constraint {
  std::string_view name;
  /// Empty for all.
  std::vector<Op> ops;
  /// Completes "the target does not take ...".
  std::string_view what;
  bool (*is_violated_by)(const Node&);

  /// Whether the node is one of `ops`, and violates it.
  bool forbids(const Node& node) const;
};

/// The most operands that `short_concatenations` allows.
constexpr size_t short_concatenation = 10;

std::span<const Constraint> all_constraints();
const Constraint& constraint_named(std::string_view name);

/// Whether that operand holds dimensions, axes or indices in a type other than the int32 that kernels expect.
bool is_wide_index(const Node& node, size_t operand);
/// Whether broadcasting `operand` to `result` is known to change it.
bool is_broadcast(const Shape& operand, const Shape& result);
/// The axes along which a STRIDED_SLICE may both begin and end past the last element.
Ints axes_sliced_past_the_end(const Node& node);
inline bool is_empty_tensor(const Value* value) { return value && value->type.shape.elements() == 0; }

}  // namespace circlet
