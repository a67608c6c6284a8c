#include "compare/inputs/hazards.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <ranges>
#include <utility>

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

/// Some possible hazards, with all that computes their operands.
struct HazardSlice {
  /// Positions among the graph's inputs.
  std::vector<size_t> inputs;
  /// In topological order.
  std::vector<const Node*> nodes;
};

/// The slices that read an input. No two share one, so each can be analysed alone.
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

/// Follows bounds on the inputs of a slice through its index arithmetic. Its arguments must outlive it.
class HazardAnalysis {
 public:
  HazardAnalysis(const Graph& graph, const HazardSlice& slice, const DimBindings& dims)
      : slice_(slice), dims_(dims), ranges_(RangeAnalysis::Arithmetic::Ideal, std::cref(dims)) {
    for (const size_t input : slice.inputs) inputs_.push_back(graph.inputs()[input]);
  }

  /// `bounds` has one entry for each input of the slice.
  int64_t count_hazards(const std::vector<Interval>& bounds) {
    ranges_.assume(inputs_, bounds);
    int64_t hazards = 0;
    for (const Node* node : slice_.nodes) {
      if (is_hazard(*node)) ++hazards;
      for (const Value* result : node->outputs) ranges_(*result);
    }
    return hazards;
  }

 private:
  bool is_hazard(const Node& node) {
    const std::optional<size_t> operand = risky_operand(node, dims_);
    if (!operand) return false;
    const Interval range = ranges_(*node.inputs[*operand]);
    if (const std::optional<int64_t> size = table_size({&node, *operand}, dims_)) {
      return !Interval{0, static_cast<double>(*size - 1)}.holds(range);
    }
    return node.op == Op::Pow ? range.low < 0 : range.contains(0);
  }

  const HazardSlice& slice_;
  const DimBindings& dims_;
  std::vector<const Value*> inputs_;
  RangeAnalysis ranges_;
};

/// Each move costs a pass over the slice, so all further inputs move together with the last of these.
constexpr size_t max_input_groups = 16;

/// Each input of a slice starts as its safest single number, and then all grow in turn while that adds no hazard.
class BoundsSearch {
 public:
  BoundsSearch(const std::vector<InputDomain>& domains, const HazardSlice& slice, HazardAnalysis analysis)
      : analysis_(std::move(analysis)) {
    for (const size_t input : slice.inputs) {
      if (domains[input].kind == InputDomain::Kind::Integer) {
        if (groups_.size() < max_input_groups) groups_.emplace_back();
        groups_.back().push_back(limits_.size());
      }
      limits_.push_back(domains[input].bounds);
    }
  }

  std::vector<Interval> run() {
    if (groups_.empty() || analysis_.count_hazards(limits_) == 0) return limits_;
    bounds_ = limits_;
    for (const Group& group : groups_) bounds_ = started_at(0, group);
    hazards_ = analysis_.count_hazards(bounds_);
    std::vector<End> ends;
    for (const Group& group : groups_) {
      choose_start(group);
      ends.push_back({&group, &Interval::high});
      ends.push_back({&group, &Interval::low});
    }
    while (!ends.empty()) {
      for (End& end : ends) grow(end);
      std::erase_if(ends, [](const End& end) { return end.step < 1; });
    }
    return bounds_;
  }

 private:
  using Group = std::vector<size_t>;
  struct End {
    const Group* group;
    double Interval::* side;
    double step = 1;
  };

  std::vector<Interval> started_at(double start, const Group& group) const {
    std::vector<Interval> bounds = bounds_;
    for (const size_t i : group) bounds[i].low = bounds[i].high = std::clamp(start, limits_[i].low, limits_[i].high);
    return bounds;
  }

  void choose_start(const Group& group) {
    for (int64_t start = 1; hazards_ > 0; start *= 2) {
      const auto number = static_cast<double>(start);
      if (std::ranges::none_of(group, [&](size_t i) { return limits_[i].contains(number); })) return;
      accept(started_at(number, group), hazards_ - 1);
    }
  }

  void grow(End& end) {
    std::vector<Interval> bounds = bounds_;
    bool has_moved = false;
    for (const size_t i : *end.group) {
      const double before = bounds[i].*end.side;
      bounds[i].*end.side = std::clamp(limits_[i].*end.side, before - end.step, before + end.step);
      has_moved |= bounds[i].*end.side != before;
    }
    if (!has_moved) end.step = 0;
    if (has_moved) end.step *= accept(std::move(bounds), hazards_) ? 2 : 0.5;
  }

  bool accept(std::vector<Interval> bounds, int64_t max_hazards) {
    const int64_t hazards = analysis_.count_hazards(bounds);
    if (hazards > max_hazards) return false;
    bounds_ = std::move(bounds);
    hazards_ = hazards;
    return true;
  }

  HazardAnalysis analysis_;
  /// Positions among the slice's inputs, as in the two lists of intervals.
  std::vector<Group> groups_;
  std::vector<Interval> limits_, bounds_;
  int64_t hazards_ = 0;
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

void avoid_hazards(std::vector<InputDomain>& domains, const Graph& graph, const DimBindings& dims) {
  for (const HazardSlice& slice : hazard_slices(graph, dims)) {
    const std::vector<Interval> bounds = BoundsSearch(domains, slice, {graph, slice, dims}).run();
    for (size_t i = 0; i < bounds.size(); ++i) domains[slice.inputs[i]].bounds = bounds[i];
  }
}

}  // namespace circlet
