#pragma once

// Small drawings of a few nodes.

#include <string>
#include <unordered_map>
#include <vector>

#include "ir/model.h"
#include "report/html/html.h"

namespace circlet {

/// Finds the nodes of a model, which must outlive it, by the names of their source nodes.
class OriginIndex {
 public:
  explicit OriginIndex(const Model& model);
  /// Those that have any of `origins`, in the order in which they run. No more than a drawing can hold.
  std::vector<const Node*> nodes_from(const Origins& origins) const;

 private:
  std::vector<const Node*> nodes_;
  std::unordered_map<std::string, std::vector<size_t>> positions_;
};

/// A box for each node, from top to bottom, with a line to each that reads it and a caption beside it.
Html drawing(const std::vector<const Node*>& nodes, std::string (*caption)(const Node&));

/// The class that gives an operator its colour.
std::string_view colour_of(const std::string& op_name);

}  // namespace circlet
