#include "compare/matching/reproducer.h"

#include <unordered_set>

namespace circlet {
namespace {

using Copies = std::unordered_map<const Value*, const Value*>;

/// Copies into `graph` what computes `result` from the values that have a copy already.
const Value* copy_ancestry(const Value* result, Graph& graph, Copies& copies) {
  const auto copy_of = [&](const Value* value) -> const Value* {
    if (value && !copies.contains(value)) copies[value] = graph.add_value(*value);
    return value ? copies[value] : nullptr;
  };
  for (const Node* original : ancestry_of(result, [&](const Value* value) { return copies.contains(value); }).nodes) {
    Node node = *original;
    std::ranges::transform(node.inputs, node.inputs.begin(), copy_of);
    std::vector<Value> results;
    for (const Value* output : original->outputs) results.push_back(*output);
    const Node* added = graph.add_node(std::move(node), std::move(results));
    for (size_t i = 0; i < added->outputs.size(); ++i) copies.emplace(original->outputs[i], added->outputs[i]);
  }
  return copy_of(result);
}

}  // namespace

Ancestry ancestry_of(const Value* value, const std::function<bool(const Value*)>& stops_at) {
  Ancestry ancestry;
  std::unordered_set<const void*> seen;
  std::vector<Use> path;
  const auto reach = [&](const Value* next) {
    if (!next || next->constant || !seen.insert(next).second) return;
    if (!next->producer || stops_at(next)) return ancestry.sources.push_back(next);
    if (seen.insert(next->producer).second) path.push_back({next->producer, 0});
  };
  for (reach(value); !path.empty();) {
    const auto [node, operand] = path.back();
    ++path.back().operand;
    if (operand < node->inputs.size()) {
      reach(node->inputs[operand]);
    } else {
      ancestry.nodes.push_back(node);
      path.pop_back();
    }
  }
  return ancestry;
}

Reproducer extract_reproducer(const MatchedTensors& matches, const std::vector<const TensorMatch*>& entries,
                              const TensorMatch& exit, const std::vector<const Value*>& frozen) {
  const auto cut = [&](Side side) {
    const std::vector<Graph>& graphs = matches.model(side).graphs;
    Model model;
    model.graphs.emplace_back();
    for (size_t i = 1; i < graphs.size(); ++i) model.graphs.push_back(graphs[i].clone());
    Graph& graph = model.main();
    Builder builder(graph, nullptr);
    Copies copies;
    for (const Value* value : frozen) copies[value] = graph.add_constant(value->name, matches.small_tensor(value));
    for (const TensorMatch* entry : entries) {
      const Expr input = builder(graph.add_input(entry->a->name, entry->a->type.with(entry->mapping.extents_a)));
      copies[entry->in(side)] = (side == Side::Reference ? input : entry->mapping.to_b(input)).value();
    }
    const Expr result = builder(copy_ancestry(exit.in(side), graph, copies));
    graph.add_output(exit.a->name, (side == Side::Reference ? result : exit.mapping.to_a(result)).value());
    graph.eliminate_dead_code();
    return model;
  };
  return {cut(Side::Reference), cut(Side::Candidate)};
}

}  // namespace circlet
