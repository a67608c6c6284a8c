#include "compare/inputs/hazards.h"

namespace circlet {

std::optional<int64_t> table_size(const Use& use, const DimBindings& dims) {
  const Node& node = *use.node;
  Shape indexed;
  if (node.op == Op::Gather && use.operand == 1) {
    const Shape& table = node.input(0)->type.shape;
    indexed = {table[resolve_axis(node.attributes[attr::axis], table.rank())]};
  } else if (node.op == Op::GatherNd && use.operand == 1) {
    indexed = node.input(0)->type.shape.part(0, dims(node.input(1)->type.shape.back()).value_or(0));
  } else if (node.op == Op::ScatterNd && use.operand == 0) {
    indexed = node.output()->type.shape.part(0, dims(node.input(0)->type.shape.back()).value_or(0));
  }
  if (indexed.empty()) return std::nullopt;
  return static_cast<int64_t>(std::max(1.0, RangeAnalysis(RangeAnalysis::Arithmetic::Ideal, dims)(indexed).low));
}

HazardAnalysis::HazardAnalysis(const Graph& graph, DimBindings dims)
    : graph_(graph), dims_(std::move(dims)), nodes_(graph.nodes()), ranges_(RangeAnalysis::Arithmetic::Ideal, dims_) {}

int64_t HazardAnalysis::count_hazards(const std::vector<Interval>& inputs) {
  ranges_.assume(graph_.inputs(), inputs);
  int64_t hazards = 0;
  for (const Node* node : nodes_) {
    if (is_hazard(*node)) ++hazards;
    for (const Value* result : node->outputs) ranges_(*result);
  }
  return hazards;
}

bool HazardAnalysis::is_hazard(const Node& node) {
  const auto operand = [&](size_t index) { return ranges_(*node.inputs[index]); };
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    const std::optional<int64_t> size = table_size({&node, index}, dims_);
    if (size) return !Interval{0, static_cast<double>(*size - 1)}.holds(operand(index));
  }
  if (node.op == Op::Pow) return is_integer(node.output()->type.dtype) && operand(1).low < 0;
  return (node.op == Op::Div || node.op == Op::FloorDiv || node.op == Op::FloorMod) && operand(1).contains(0);
}

}  // namespace circlet
