#include "passes/layout/channels.h"

#include "ir/contents.h"
#include "passes/engine/pattern.h"
#include "passes/layout/stream.h"

namespace circlet {
namespace {

std::optional<Ints> channel_permutation(const Node& node) {
  if (node.op != Op::Gather || !is_plain(node) || !is_last_axis(node.attributes[attr::axis], node.inputs[0])) return {};
  if (node.inputs[1]->type.shape != Shape{node.inputs[0]->type.shape.back()}) return {};
  const std::optional<Ints> order = constant_ints(*node.inputs[1]);
  return order && is_permutation(*order) ? order : std::nullopt;
}

bool fold_gather(const Node& node, Graph& graph) {
  const std::optional<Ints> order = channel_permutation(node);
  if (!order) return false;
  for (const bool before : {true, false}) {
    const ChannelStream stream(before ? node.inputs[0] : node.output(), &node);
    if (!stream.obstacle().empty()) continue;
    stream.permute(graph, before ? *order : inverse(*order));
    graph.replace(node.output(), node.inputs[0]);
    graph.erase(&node);
    return true;
  }
  return false;
}

}  // namespace

Pass fold_channel_gathers() {
  return {"fold_channel_gathers", [](Graph& graph, Journal&) {
            bool changed = false;
            for (const Node* node : graph.nodes()) changed |= fold_gather(*node, graph);
            return changed;
          }};
}

}  // namespace circlet
