#pragma once

#include <string>
#include <vector>

#include "frontend/onnx/scope.h"

namespace circlet::from_onnx {

/// The nodes that are added to the graph from now on, to be moved into subgraphs.
///
/// A branch or a loop's body is first built in the graph around it. So it reads the tensors there like any other
/// code, with all that is known of their shapes and values, and only afterwards do they become its arguments.
class SubgraphBuilder {
 public:
  explicit SubgraphBuilder(Import& import) : import_(import) {}

  /// Stands for an argument that has no tensor yet.
  Expr parameter(const Type& type) const;
  /// The tensors from before this builder that `results` depend on, without the constants.
  std::vector<Expr> captures(const std::vector<Expr>& results) const;
  /// Copies what computes `results` from `parameters` into a new subgraph, and returns its position in the model.
  int64_t extract(std::string name, const std::vector<Expr>& parameters, const std::vector<Expr>& results) const;
  /// Takes the nodes out of the graph.
  void erase() const;
  /// The same, and forgets the subgraphs made since.
  void abandon() const;

 private:
  /// In the order in which they run.
  std::vector<const Node*> nodes_behind(const std::vector<Expr>& results) const;

  Import& import_;
  size_t first_node_ = import_.graph.node_count();
  size_t first_value_ = import_.graph.value_count();
  size_t first_subgraph_ = import_.subgraphs.size();
};

}  // namespace circlet::from_onnx
