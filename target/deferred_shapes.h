#pragma once

// onert infers shapes once, from those of the inputs, before it runs. Where a shape depends on a value that the graph
// computes, it defers that tensor and all that follow from it to run time, even if their types here are static.

#include "ir/model.h"

namespace circlet {

class DeferredShapes {
 public:
  explicit DeferredShapes(const Model& model);

  /// The node because of which that value of that graph is deferred. Null if it is not.
  const Node* cause(size_t graph, const Value* value) const { return value ? causes_[graph][value->id] : nullptr; }

  /// Whether it is a slice with computed bounds but no deferred operand. onert never allocates its result.
  bool is_unallocated_slice(size_t graph, const Node& node) const;
  /// The outputs of an IF's branches, as (graph, position), that must be deferred but are not. onert gives a result
  /// the shape of the first branch, and allocates a deferred one only if the branch that runs defers it too.
  std::vector<std::pair<size_t, size_t>> missized_results(const Node& node) const;
  /// A line for each output or node that onert cannot run because of a deferred shape.
  std::vector<std::string> violations() const;

 private:
  using Causes = std::vector<const Node*>;
  /// From the causes of the inputs to those of the outputs.
  Causes visit(size_t graph, const Causes& inputs);
  Causes transfer(const Node& node, const Causes& operands);
  /// Whether it keeps a dynamic dimension when onert has inferred what it can.
  bool is_unsized(size_t graph, const Value* value) const;
  /// Completes "the target does not take ...". Empty if it does.
  std::string_view violation(size_t graph, const Node& node) const;

  const Model& model_;
  /// By graph and value id.
  std::vector<Causes> causes_;
  std::vector<bool> visited_;
};

}  // namespace circlet
