#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace circlet::circle_writer {

/// The values of a graph, numbered and named as its file holds them. Both follow from the order of `nodes` alone.
class TensorList {
 public:
  TensorList(const Graph& graph, const std::vector<const Node*>& nodes);

  const std::vector<const Value*>& values() const { return values_; }
  /// -1 for an operand that is left out.
  int32_t index(const Value* value) const { return value ? indices_[value->id] : -1; }
  std::vector<int32_t> indices(std::span<const Value* const> values) const;
  const std::string& name(const Value* value) const { return names_[index(value)]; }

 private:
  void add(const Value* value);
  void choose_names(const Graph& graph);

  std::vector<const Value*> values_;
  std::vector<int32_t> indices_;
  std::vector<std::string> names_;
};

}  // namespace circlet::circle_writer
