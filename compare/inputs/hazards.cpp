#include "compare/inputs/hazards.h"

#include <functional>
#include <map>
#include <numeric>
#include <ranges>

namespace circlet {
namespace {

/// The operand that could make the node a hazard.
std::optional<size_t> risky_operand(const Node& node, const DimBindings& dims) {
  for (const size_t operand : {0, 1}) {
    if (table_size({&node, operand}, dims)) return operand;
  }
  const bool divides = node.op == Op::Div || node.op == Op::FloorDiv || node.op == Op::FloorMod;
  if (divides || (node.op == Op::Pow && is_integer(node.output()->type.dtype))) return 1;
  return std::nullopt;
}

/// Union-find over the values of a graph.
class ValueSets {
 public:
  explicit ValueSets(const Graph& graph) : parents_(graph.value_count()) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  size_t find(const Value* value) {
    size_t id = value->id;
    while (parents_[id] != id) id = parents_[id] = parents_[parents_[id]];
    return id;
  }
  void unite(const Value* a, const Value* b) {
    const size_t root = find(b);
    parents_[find(a)] = root;
  }

 private:
  std::vector<size_t> parents_;
};

}  // namespace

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
  const RangeAnalysis ranges(RangeAnalysis::Arithmetic::Ideal, std::cref(dims));
  return static_cast<int64_t>(std::max(1.0, ranges(indexed).low));
}

std::vector<HazardSlice> hazard_slices(const Graph& graph, const DimBindings& dims) {
  ValueSets sets(graph);
  std::vector<bool> is_needed(graph.value_count());
  std::vector<const Node*> needed_nodes;
  const std::vector<const Node*> nodes = graph.nodes();
  for (const Node* node : std::views::reverse(nodes)) {
    const std::optional<size_t> risky = risky_operand(*node, dims);
    const auto is_read = [&](const Value* result) { return is_needed[result->id]; };
    const bool passes_bounds = node->op != Op::Shape && std::ranges::any_of(node->outputs, is_read);
    if (!risky && !passes_bounds) continue;
    needed_nodes.push_back(node);
    for (const Value* result : node->outputs) sets.unite(result, node->output());
    for (size_t operand = 0; operand < node->inputs.size(); ++operand) {
      const Value* input = node->inputs[operand];
      if (!input || input->constant || (operand != risky && !passes_bounds)) continue;
      is_needed[input->id] = true;
      sets.unite(input, node->output());
    }
  }
  std::map<size_t, HazardSlice> by_set;
  for (const Node* node : std::views::reverse(needed_nodes)) by_set[sets.find(node->output())].nodes.push_back(node);
  for (size_t i = 0; i < graph.inputs().size(); ++i) {
    if (is_needed[graph.inputs()[i]->id]) by_set[sets.find(graph.inputs()[i])].inputs.push_back(i);
  }
  std::vector<HazardSlice> slices;
  for (auto& [set, slice] : by_set) {
    if (!slice.inputs.empty()) slices.push_back(std::move(slice));
  }
  return slices;
}

HazardAnalysis::HazardAnalysis(const Graph& graph, const HazardSlice& slice, const DimBindings& dims)
    : slice_(slice), dims_(dims), ranges_(RangeAnalysis::Arithmetic::Ideal, std::cref(dims)) {
  for (const size_t input : slice.inputs) inputs_.push_back(graph.inputs()[input]);
}

int64_t HazardAnalysis::count_hazards(const std::vector<Interval>& bounds) {
  ranges_.assume(inputs_, bounds);
  int64_t hazards = 0;
  for (const Node* node : slice_.nodes) {
    if (is_hazard(*node)) ++hazards;
    for (const Value* result : node->outputs) ranges_(*result);
  }
  return hazards;
}

bool HazardAnalysis::is_hazard(const Node& node) {
  const std::optional<size_t> operand = risky_operand(node, dims_);
  if (!operand) return false;
  const Interval range = ranges_(*node.inputs[*operand]);
  if (const std::optional<int64_t> size = table_size({&node, *operand}, dims_)) {
    return !Interval{0, static_cast<double>(*size - 1)}.holds(range);
  }
  return node.op == Op::Pow ? range.low < 0 : range.contains(0);
}

}  // namespace circlet
