// A microcontroller runs the operators in the order of the file, and its memory must hold the worst moment. The best
// order is NP-hard to find, so two heuristics are tried, alone and together.

#include <algorithm>
#include <ranges>

#include "ir/analysis/statistics.h"
#include "passes/finalize/outputs.h"
#include "support/topological_order.h"

namespace circlet {
namespace {

using Order = std::vector<const Node*>;

/// Those that take memory, each once.
std::vector<const Value*> activations_among(std::vector<const Value*> values) {
  std::erase_if(values, [](const Value* value) { return !value || value->constant; });
  std::ranges::sort(values, {}, &Value::id);
  values.erase(std::ranges::unique(values).begin(), values.end());
  return values;
}

int64_t result_bytes(const Node& node) {
  int64_t bytes = 0;
  for (const Value* result : node.outputs) bytes += nominal_bytes(result->type);
  return bytes;
}

/// As Sethi and Ullman order a tree: the operand that needs the most beyond its own size comes first.
Order hungriest_first(const Graph& graph) {
  std::vector<int64_t> needs(graph.node_count());
  std::vector<Order> sources(graph.node_count());
  const auto sorted_sources = [&](const std::vector<const Value*>& values) {
    Order nodes;
    for (const Value* value : activations_among(values)) {
      if (value->producer) nodes.push_back(value->producer);
    }
    std::ranges::sort(nodes, {}, [&](const Node* n) { return std::pair(result_bytes(*n) - needs[n->id], n->id); });
    return nodes;
  };
  for (const Node* node : graph.nodes()) {
    int64_t held = 0, &need = needs[node->id];
    for (const Node* source : sources[node->id] = sorted_sources(node->inputs)) {
      need = std::max(need, held + needs[source->id]);
      held += result_bytes(*source);
    }
    need = std::max(need, held + result_bytes(*node));
  }
  std::vector<const Value*> outputs;
  std::ranges::transform(graph.outputs(), std::back_inserter(outputs), &Output::value);
  std::vector<size_t> starts;
  std::ranges::transform(concatenated(sorted_sources(outputs), graph.nodes()), std::back_inserter(starts), &Node::id);
  const auto for_each_source = [&](size_t id, auto visit) {
    for (const Node* source : std::views::reverse(sources[id])) visit(source->id);
  };
  Order order;
  for (const size_t id : topological_order(graph.node_count(), starts, for_each_source, [](size_t) {}))
    order.push_back(&graph.node(id));
  return order;
}

/// Follows an order, but runs a node as soon as it can if it frees no less than it takes.
class EagerFreeing {
 public:
  EagerFreeing(const Graph& graph, const Order& planned)
      : has_run_(graph.node_count()), readers_left_(graph.value_count()) {
    for (const Node* node : planned) {
      for (const Value* operand : activations_among(node->inputs)) ++readers_left_[operand->id];
    }
    for (const Node* next : planned) {
      for (run(*next); !candidates_.empty();) {
        const Node& candidate = *candidates_.back();
        candidates_.pop_back();
        if (is_worth_running(candidate)) run(candidate);
      }
    }
  }

  Order order;

 private:
  void run(const Node& node) {
    if (has_run_[node.id]) return;
    has_run_[node.id] = true;
    order.push_back(&node);
    // The last reader of an operand is tried first, since it frees what has waited longer.
    for (const Value* value : concatenated(node.outputs, activations_among(node.inputs))) {
      if (value->producer == &node || --readers_left_[value->id] == 1)
        std::ranges::transform(value->uses, std::back_inserter(candidates_), &Use::node);
    }
  }

  bool is_worth_running(const Node& node) const {
    int64_t freed = 0;
    for (const Value* operand : activations_among(node.inputs)) {
      if (operand->producer && !has_run_[operand->producer->id]) return false;
      if (readers_left_[operand->id] == 1 && operand->output_count == 0) freed += nominal_bytes(operand->type);
    }
    return freed >= result_bytes(node);
  }

  std::vector<bool> has_run_;
  std::vector<int64_t> readers_left_;
  Order candidates_;
};

}  // namespace

bool order_for_memory(Graph& graph, PassContext& /*context*/) {
  const Order present = graph.nodes();
  if (!std::ranges::all_of(present, &Node::is_pure)) return false;
  const Order by_hunger = hungriest_first(graph);
  const std::array orders{present, by_hunger, EagerFreeing(graph, present).order, EagerFreeing(graph, by_hunger).order};
  Order best = present;
  try_input(
      [&] { best = std::ranges::min(orders, {}, [&](const Order& each) { return peak_bytes_held(graph, each); }); });
  if (best == present) return false;
  graph = graph.clone(best);
  return true;
}

}  // namespace circlet
