#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "passes/layout/axis_rules.h"

namespace circlet {

/// The connected nodes that could all follow one value into another layout, and the choice of those that do.
class Region {
 public:
  /// Grows from `seed` in that layout, through nodes whose id is below `node_limit`.
  Region(const Value* seed, const Ints& perm, size_t node_limit);

  struct Member {
    const Node* node;
    Move move;
  };
  const std::vector<Member>& members() const { return members_; }
  /// The values that it reached, each with the layout that it would have.
  const std::vector<std::pair<const Value*, Ints>>& reached() const { return reached_; }
  /// The nodes at its border that have no such move.
  const std::vector<const Node*>& blockers() const { return blockers_; }

  struct Choice {
    /// For each member.
    std::vector<bool> moves;
    /// The bytes of TRANSPOSEs that it saves, at least.
    int64_t gain = 0;
    /// Whether no choice saves more. A cut cannot express that two members on either side of one TRANSPOSE share
    /// a layout when both stay, so it then weighs an upper bound.
    bool is_optimal = true;
  };
  Choice cheapest() const;

  /// Puts TRANSPOSEs around each member that moves. Canonicalization and CSE then cancel and merge them.
  void apply(Graph& graph, const std::vector<bool>& moves) const;

 private:
  class Costs;
  void reach(const Value* value, const Ints& perm);
  void visit(const Node* node, LayoutSide side, const Ints& perm);

  size_t node_limit_;
  std::vector<Member> members_;
  std::unordered_map<const Node*, size_t> member_index_;
  std::vector<std::pair<const Value*, Ints>> reached_;
  std::unordered_set<const Value*> is_reached_;
  std::vector<const Node*> blockers_;
};

}  // namespace circlet
