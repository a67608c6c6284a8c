#include "passes/layout/channels.h"

#include "ir/analysis/constants.h"
#include "passes/engine/pattern.h"
#include "passes/layout/stream.h"

namespace circlet {
namespace {

std::optional<Ints> channel_permutation(const Node& node) {
  if (node.op != Op::Gather || !is_unfused(node) || !is_last_axis(node.attributes[attr::axis], node.inputs[0]))
    return {};
  if (node.inputs[1]->type.shape != Shape{node.inputs[0]->type.shape.back()}) return {};
  const std::optional<Ints> perm = constant_ints(*node.inputs[1]);
  return perm && is_permutation(*perm) ? perm : std::nullopt;
}

bool fold_gather(const Node& node, Graph& graph) {
  const std::optional<Ints> perm = channel_permutation(node);
  if (!perm) return false;
  for (const bool before : {true, false}) {
    const ChannelStream stream(before ? node.inputs[0] : node.output(), &node);
    if (!stream.blocker().empty()) continue;
    stream.permute(graph, before ? *perm : inverse(*perm));
    graph.replace(node.output(), node.inputs[0]);
    graph.erase(&node);
    return true;
  }
  return false;
}

}  // namespace

bool fold_channel_gathers(Graph& graph, PassContext& /*context*/) {
  bool changed = false;
  for (const Node* node : graph.nodes()) changed |= fold_gather(*node, graph);
  return changed;
}

}  // namespace circlet
