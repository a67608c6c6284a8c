#include "passes/finalize/outputs.h"

#include <unordered_map>

#include "ir/build/op_builders.h"
#include "target/legality.h"

namespace circlet {
namespace {

/// Puts a RESHAPE before each output for which `origins_of_copy` gives origins.
bool copy_outputs(Graph& graph, const std::function<std::optional<Origins>(const Output&)>& origins_of_copy) {
  Builder builder(graph, nullptr);
  std::vector<Output> outputs = graph.outputs();
  bool changed = false;
  for (Output& output : outputs) {
    const std::optional<Origins> origins = origins_of_copy(output);
    if (!origins) continue;
    const Expr x = builder(output.value);
    builder.set_scope(output.name, *origins);
    output.value = builder.add(Op::Reshape, {x, sizes_of(builder, x.shape(), {x})}).value();
    changed = true;
  }
  graph.set_outputs(std::move(outputs));
  return changed;
}

}  // namespace

bool separate_outputs(Graph& graph, PassContext& /*context*/) {
  std::unordered_map<const Value*, std::string> names;
  for (const Value* input : graph.inputs()) names[input] = input->name;
  return copy_outputs(graph, [&](const Output& output) {
    const bool is_renamed = names.try_emplace(output.value, output.name).first->second != output.name;
    return is_renamed ? std::optional(Origins{output.name}) : std::nullopt;
  });
}

bool protect_outputs(Graph& graph, PassContext& context) {
  return copy_outputs(graph, [&](const Output& output) {
    return is_clobbered(context.target(), output) ? std::optional(output.value->producer->origins) : std::nullopt;
  });
}

bool order_nodes(Graph& graph, PassContext& /*context*/) {
  const std::vector<const Node*> needed = graph.nodes_by_need();
  if (needed == graph.nodes()) return false;
  graph = graph.clone(needed);
  return true;
}

}  // namespace circlet
