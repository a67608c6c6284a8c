#include <algorithm>

#include "interpreter/evaluate.h"
#include "passes/simplify/simplify.h"

namespace circlet {
namespace {

/// Its weights must be its own, or they would be stored twice.
bool is_mergeable(const Use& use) {
  const Node& node = *use.node;
  return node.op == Op::FullyConnected && use.operand == 0 && is_unfused(node) && !node.input(2) &&
         node.attributes[attr::keep_num_dims] && node.inputs[1]->constant && node.inputs[1]->has_one_use();
}

/// One below the other. They are joined only when they are read.
Constant stacked_weights(const std::vector<Use>& layers) {
  std::vector<Constant> parts;
  Ints extents{0, layers[0].node->inputs[1]->constant->extents()[1]};
  for (const Use& layer : layers) extents[0] += parts.emplace_back(*layer.node->inputs[1]->constant).extents()[0];
  const auto make = [parts] {
    std::vector<Tensor> loaded(parts.size());
    std::ranges::transform(parts, loaded.begin(), &Constant::load);
    return evaluate(Op::Concatenation, loaded, {})[0];
  };
  return {DType::F32, extents, make, std::ranges::max(parts, {}, &Constant::steps).steps() + 1};
}

}  // namespace

bool merge_sibling_layers(Graph& graph, PassContext& /*context*/) {
  Builder builder(graph, nullptr);
  bool changed = false;
  for (const Node* node : graph.nodes()) {
    if (node->erased || node->op != Op::FullyConnected || node->output()->type.dtype != DType::F32) continue;
    std::vector<Use> layers = node->inputs[0]->uses;
    std::erase_if(layers, std::not_fn(is_mergeable));
    if (layers.size() < 2) continue;
    std::ranges::sort(layers, {}, [](const Use& use) { return use.node->id; });
    builder.set_scope(layers[0].node->output()->name, layers[0].node->origins);
    const Expr all = fully_connected(
        builder(node->inputs[0]),
        builder(graph.add_constant(layers[0].node->inputs[1]->name + "#merged", stacked_weights(layers))));
    for (int64_t first = 0; const auto& [layer, operand] : layers) {
      const int64_t units = layer->inputs[1]->constant->extents()[0];
      const Value* part = slice(all, -1, first, first + units).value();
      graph.rename(part, layer->output()->name);
      graph.replace(layer->output(), part);
      graph.erase(layer);
      first += units;
    }
    changed = true;
  }
  return changed;
}

}  // namespace circlet
