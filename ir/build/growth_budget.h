#pragma once

#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/graph.h"

namespace circlet {

/// What all folds together may add to a model, beside an eighth of its constants.
inline constexpr int64_t max_folded_growth = int64_t{16} << 20;

/// Bounds the bytes that folding adds to a model. A fold pays for its results, less the operands that it replaces.
/// An operand with several readers is replaced by none of their folds, and any other by its first.
/// The balance is measured on the graphs at the first large fold, so a budget lives for one pass.
class GrowthBudget {
 public:
  /// `model` holds all graphs of the model, or none if only `graph` is known.
  GrowthBudget(Graph& graph, std::span<const Graph> model) : graph_(graph), model_(model) {}

  /// Whether a fold is large enough to count. The others add a bounded amount for each node.
  bool counts(const OpView& fold, int64_t result_bytes) const;
  /// Returns whether the fold may be made. Equal folds have one `key` and are stored once.
  bool charge(const OpView& fold, int64_t result_bytes, const std::string& key);
  /// Takes the results of the fold that was charged last.
  void record(const std::vector<Constant>& results);
  /// For a pass that cannot stop halfway: nothing counts from now on.
  void waive() { is_waived_ = true; }

 private:
  void measure();
  bool is_replaceable(const Value& operand) const;
  bool is_read_elsewhere(const Value& operand) const;
  void keep(const Constant& constant);

  Graph& graph_;
  std::span<const Graph> model_;
  bool is_measured_ = false, is_waived_ = false;
  /// Of the fold that was charged last.
  bool results_are_shared_ = false, results_are_read_elsewhere_ = false;
  double growth_ = 0, peak_growth_ = 0;
  /// By storage: how many operands of this graph read it, and what other graphs read.
  std::unordered_map<std::string, int> readers_;
  std::unordered_set<std::string> read_elsewhere_;
  /// The sorted extents of the tables that GATHERs read.
  std::vector<Ints> tables_;
  /// What no further fold replaces. Each is kept alive, because its storage may be named by its address.
  std::unordered_map<std::string, Constant> kept_;
  std::unordered_set<std::string> paid_;
};

}  // namespace circlet
