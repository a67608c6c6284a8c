#pragma once

#include <functional>

#include "ir/build/builder.h"

namespace circlet {

/// Builds a graph from another, node by node, and knows what each value of that one has become.
class GraphMapper {
 public:
  GraphMapper(const Graph& source, Evaluator evaluator);

  Graph& graph() { return graph_; }
  Builder& builder() { return builder_; }

  bool is_mapped(const Value& value) const { return static_cast<bool>(mapped_[value.id]); }
  Expr map(const Value& value, Expr now) { return mapped_[value.id] = now; }
  /// Adds an input to the new graph.
  Expr map_input(const Value& input, Type type);
  /// What a value has become. A constant is copied when it is first asked for.
  Expr operator()(const Value* value);

  /// Maps the results of `node` to those that `build` adds, which take their names and origins. Errors name the node.
  void map_node(const Node& node, const std::function<std::vector<Expr>()>& build);
  /// Adds `node` as it is, on other operands of the same types.
  std::vector<Expr> copy(const Node& node, const std::vector<Expr>& operands);

  /// The new graph, without what its outputs do not need.
  Graph finish();

 private:
  Graph graph_;
  Builder builder_;
  /// By the id of a value of the source.
  std::vector<Expr> mapped_;
};

}  // namespace circlet
