#include "passes/finish.h"

#include <unordered_map>

#include "ir/formulas.h"

namespace circlet {
namespace {

bool separate(Graph& graph) {
  std::unordered_map<const Value*, std::string> names;
  for (const Value* input : graph.inputs()) names[input] = input->name;
  Builder builder(graph, nullptr);
  std::vector<Output> outputs = graph.outputs();
  bool changed = false;
  for (Output& output : outputs) {
    if (names.try_emplace(output.value, output.name).first->second == output.name) continue;
    const Expr shared = builder(output.value);
    builder.set_scope(output.name, {output.name});
    output.value = builder.add(Op::Reshape, {shared, sizes_of(builder, shared.shape(), {shared})}).value();
    changed = true;
  }
  graph.set_outputs(std::move(outputs));
  return changed;
}

bool order(Graph& graph) {
  const std::vector<const Node*> needed = graph.nodes_by_need();
  if (needed == graph.nodes()) return false;
  graph = graph.clone(needed);
  return true;
}

}  // namespace

Pass separate_outputs() {
  return {"separate_outputs", [](Graph& graph, Journal&) { return separate(graph); }};
}

Pass order_nodes() {
  return {"order_nodes", [](Graph& graph, Journal&) { return order(graph); }};
}

}  // namespace circlet
