#pragma once

// Runs a model again with a change in some nodes, at a cost that grows only with what the change reaches.

#include <map>
#include <set>

#include "interpreter/interpreter.h"

namespace circlet::quantizer {

/// The order in which the nodes of a graph run. Positions count in it.
class Schedule {
 public:
  explicit Schedule(const Graph& graph);

  size_t end() const { return order_.size(); }
  const Node& at(size_t position) const { return *order_[position]; }
  size_t position_of(const Node& node) const { return positions_[node.id]; }
  size_t last_reader_of(size_t value_id) const { return last_readers_[value_id]; }
  /// The position in that range before which the fewest tensors wait for a reader, as between two residual blocks.
  size_t narrowest_cut(size_t first, size_t last) const;

 private:
  std::vector<const Node*> order_;
  /// By the id of a node, by the id of a value, and by position.
  std::vector<size_t> positions_, last_readers_;
  std::vector<int64_t> waiting_;
};

/// The tensors of one run within a window, which moves from its start to its end. The arguments must outlive it.
class Recording {
 public:
  /// The window starts empty. `outputs` are those that the inputs give.
  Recording(const Graph& graph, Interpreter& interpreter, const std::vector<Tensor>& inputs,
            std::vector<Tensor> outputs);

  const std::vector<Tensor>& outputs() const { return outputs_; }
  const Schedule& schedule() const { return schedule_; }
  /// Computes what the nodes before `last` give, and forgets what those from `first` on do not read.
  void move_window(size_t first, size_t last);

 private:
  friend class Replay;

  const Graph& graph_;
  Interpreter& interpreter_;
  Schedule schedule_;
  size_t first_ = 0, last_ = 0;
  /// The first goes by the id of a value.
  std::vector<Tensor> values_, outputs_;
};

/// The caller computes each node that `next` names, and hands its results to `give`. The change must not begin before
/// the window, which must stay where it is. Behind the window, every node runs.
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
  /// The sum of noise over signal in the tensors that wait for a reader from that position on, which is in the window.
  double waiting_noise(size_t position) const;

 private:
  const Recording& recording_;
  /// It is never empty, since the end counts as one.
  std::set<size_t> positions_to_run_;
  /// By the id of a value, until it has been read for the last time.
  std::map<size_t, Tensor> changed_;
};

}  // namespace circlet::quantizer
