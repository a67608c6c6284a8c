#include "passes/finalize/outputs.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "ir/build/op_builders.h"
#include "target/deferred_shapes.h"
#include "target/legality.h"

namespace circlet {
namespace {

/// A tensor of its own with the elements of `x`. Its shape is not computed in the graph where the target minds that.
Expr duplicate(Expr x, const PassContext& context) {
  Builder& builder = x.builder();
  Shape shape = x.shape();
  if (context.has_target() && context.target().needs_output_shapes_first()) {
    const auto is_dynamic = [](const Dim& dim) { return !dim.is_static(); };
    if (std::ranges::count_if(shape, is_dynamic) <= 1) {
      std::ranges::replace_if(shape, is_dynamic, Dim(-1));
    } else if (!x.type().quantization) {
      return apply(Op::Cast, x, {attr::cast_type(x.dtype())});
    }
  }
  return builder.add(Op::Reshape, {x, sizes_of(builder, shape, {x})});
}

/// `x` with a shape that is computed in the graph.
const Value* deferred(Graph& graph, const Value* x, const Origins& origins) {
  Builder builder(graph, nullptr);
  builder.set_scope(x->name, origins);
  const Expr shape = apply(Op::Shape, builder(x), {attr::shape_type(DType::I32)});
  return builder.add_declared({Op::Reshape, {x, shape.value()}}, {x->type})[0].value();
}

/// Duplicates each output for which `origins_of_copy` gives origins.
bool copy_outputs(Graph& graph, const PassContext& context,
                  const std::function<std::optional<Origins>(const Output&)>& origins_of_copy) {
  Builder builder(graph, nullptr);
  std::vector<Output> outputs = graph.outputs();
  bool changed = false;
  for (Output& output : outputs) {
    const std::optional<Origins> origins = origins_of_copy(output);
    if (!origins) continue;
    builder.set_scope(output.name, *origins);
    output.value = duplicate(builder(output.value), context).value();
    changed = true;
  }
  graph.set_outputs(std::move(outputs));
  return changed;
}

}  // namespace

bool separate_outputs(Graph& graph, PassContext& context) {
  std::unordered_map<const Value*, std::string> names;
  for (const Value* input : graph.inputs()) names[input] = input->name;
  return copy_outputs(graph, context, [&](const Output& output) {
    const bool is_renamed = names.try_emplace(output.value, output.name).first->second != output.name;
    return is_renamed ? std::optional(Origins{output.name}) : std::nullopt;
  });
}

bool protect_outputs(Graph& graph, PassContext& context) {
  return copy_outputs(graph, context, [&](const Output& output) {
    if (!is_clobbered(context.target(), output)) return std::optional<Origins>();
    return std::optional(output.value->producer ? output.value->producer->origins : Origins{output.name});
  });
}

bool protect_arguments(Graph& graph, PassContext& context) {
  Builder builder(graph, nullptr);
  bool changed = false;
  for (const Node* node : graph.nodes()) {
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      if (!is_clobbered(context.target(), Use{node, i})) continue;
      builder.set_scope(node->inputs[i]->name, node->origins);
      graph.set_input(node, i, duplicate(builder(node->inputs[i]), context).value());
      changed = true;
    }
  }
  return changed;
}

bool defer_shapes(Model& model, PassContext& /*context*/) {
  const DeferredShapes shapes(model);
  std::vector<std::pair<Graph*, const Node*>> slices;
  std::set<std::pair<size_t, size_t>> branch_results;
  for (size_t graph = 0; graph < model.graphs.size(); ++graph) {
    for (const Node* node : model.graphs[graph].nodes()) {
      if (shapes.is_unallocated_slice(graph, *node)) slices.emplace_back(&model.graphs[graph], node);
      for (const auto& result : shapes.missized_results(*node)) branch_results.insert(result);
    }
  }
  for (const auto& [graph, node] : slices) graph->set_input(node, 1, deferred(*graph, node->inputs[1], node->origins));
  for (const auto& [branch, i] : branch_results) {
    Graph& graph = model.graphs[branch];
    std::vector<Output> outputs = graph.outputs();
    outputs[i].value = deferred(graph, outputs[i].value, {outputs[i].name});
    graph.set_outputs(std::move(outputs));
  }
  return !slices.empty() || !branch_results.empty();
}

bool order_nodes(Graph& graph, PassContext& /*context*/) {
  const std::vector<const Node*> needed = graph.nodes_by_need();
  if (needed == graph.nodes()) return false;
  graph = graph.clone(needed);
  return true;
}

}  // namespace circlet
