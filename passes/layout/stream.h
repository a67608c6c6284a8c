#pragma once

// The order of channels inside a tensor is free: permuting the weights that write and read it changes nothing else.

#include <string>
#include <unordered_set>
#include <vector>

#include "ir/graph.h"

namespace circlet {

/// The tensors that share one order along their last axis, such as a residual stream, between the layers that
/// write it and those that read it.
class ChannelStream {
 public:
  /// `bridge`, if there is one, is taken to accept any order. GroupNorms with that many `groups` belong to it.
  ChannelStream(const Value* seed, const Node* bridge, int64_t groups = 1);

  /// Why its channels cannot be permuted. Empty if they can.
  const std::string& blocker() const { return blocker_; }
  const std::vector<const Node*>& group_norms() const { return group_norms_; }

  /// Stores at position i the channel that was at `perm[i]`. Only the GroupNorms and the bridge are left to adapt.
  void permute(Graph& graph, const Ints& perm) const;

 private:
  struct Weights {
    const Node* node;
    size_t operand;
    int64_t axis;
  };
  void add(const Value* value);
  void add_weights(const Node* node, size_t operand, int64_t axis);
  void enter(const Node* node, const Value* through);
  void enter_layer(const Node* node, const Value* through);
  void block(const Node& node);

  const Node* bridge_;
  int64_t groups_;
  Dim channels_;
  std::vector<const Value*> values_;
  std::unordered_set<const void*> seen_;
  std::vector<Weights> weights_;
  std::vector<const Node*> group_norms_;
  std::string blocker_;
};

bool is_last_axis(int64_t axis, const Value* value);
/// Whether it treats all channels of its first operand alike, and keeps them last.
bool passes_channels_on(const Node& node);
bool is_channels_last_group_norm(const Node& node);

}  // namespace circlet
