#pragma once

// Runs a model again with a change in some nodes, at a cost that grows only with what the change reaches.

#include <map>
#include <set>

#include "interpreter/interpreter.h"

namespace circlet::quantizer {

/// All tensors of one run. The graph must outlive it.
class Recording {
 public:
  Recording(const Graph& graph, Interpreter& interpreter, const std::vector<Tensor>& inputs,
            const Interpreter::Observer& see = {});

  const std::vector<Tensor>& outputs() const { return outputs_; }
  /// Positions count the nodes in the order in which they run.
  size_t end() const { return order_.size(); }
  size_t position_of(const Node& node) const { return positions_[node.id]; }
  /// The position in that range before which the fewest tensors wait for a reader, as between two residual blocks.
  size_t narrowest_cut(size_t first, size_t last) const;

 private:
  friend class Replay;

  const Graph& graph_;
  std::vector<const Node*> order_;
  /// By the id of a node, by the id of a value, and by position.
  std::vector<size_t> positions_, last_readers_;
  std::vector<int64_t> waiting_;
  std::vector<Tensor> values_, outputs_;
};

/// The caller computes each node that `next` names, and hands its results to `give`.
class Replay {
 public:
  Replay(const Recording& recording, const std::vector<const Node*>& changed);

  /// The next node that the change reaches before the position `end`, or null.
  const Node* next(size_t end);
  /// As `Interpreter::run_node` takes them.
  std::vector<Tensor> operands_of(const Node& node) const;
  void give(const Node& node, std::vector<Tensor> results);

  /// Those that have not been reached are the recorded ones.
  std::vector<Tensor> outputs() const;
  /// The sum of noise over signal in the tensors that wait for a reader.
  double waiting_noise() const;

 private:
  const Recording& recording_;
  std::set<size_t> positions_to_run_;
  /// By the id of a value, until it has been read for the last time.
  std::map<size_t, Tensor> changed_;
};

}  // namespace circlet::quantizer
