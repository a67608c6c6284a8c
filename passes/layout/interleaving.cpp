// A GroupNorm needs no TRANSPOSE if the layers around it store its channels interleaved.
#include <unordered_set>

#include "interpreter/evaluate.h"
#include "passes/layout/channels.h"
#include "passes/layout/stream.h"
#include "passes/norms/parameters.h"

namespace circlet {
namespace {

/// With its channels interleaved, [N,H,W,C] is [N,H,W*C/G,G] with one group a channel.
void lower_interleaved(const Node& node, Graph& graph) {
  Builder builder(graph, evaluate);
  builder.set_scope(node.output()->name, node.origins);
  const NormParts parts(node, builder);
  const Expr x = parts.x;
  const int64_t groups = parts.norm.groups, first = x.rank() > 2 ? 2 : 1;
  const Expr image = reshape(
      x, {x.dim(0), x.shape().part(1, first).elements(), x.shape().part(first, x.rank()).elements() / groups, groups});
  const Expr y = builder.add(Op::InstanceNorm, {image, builder.filled({groups}, 1), builder.filled({groups}, 0)},
                             {attr::epsilon(parts.norm.epsilon)});
  const Value* result = affine(reshape_like(y, x), parts.scale, parts.shift).value();
  graph.rename(result, node.output()->name);
  graph.replace(node.output(), result);
  graph.erase(&node);
}

}  // namespace

bool interleave_group_norms(Graph& graph, PassContext& context) {
  std::unordered_set<const Node*> settled;
  bool changed = false;
  for (const Node* node : graph.nodes()) {
    if (!is_channels_last_group_norm(*node) || settled.contains(node)) continue;
    const int64_t groups = node->attributes[attr::groups], channels = node->output()->type.shape.back().value();
    const ChannelStream stream(node->output(), nullptr, groups);
    settled.insert(stream.group_norms().begin(), stream.group_norms().end());
    if (!stream.blocker().empty()) {
      context.remarks.push_back(
          {Remark::Kind::Declined, node->origins,
           "to permute the channels of a GroupNorm, which keeps its TRANSPOSEs: " + stream.blocker()});
      continue;
    }
    Ints perm = iota(0, channels);
    for (int64_t& position : perm) position = position % groups * (channels / groups) + position / groups;
    stream.permute(graph, perm);
    for (const Node* norm : stream.group_norms()) {
      context.remarks.push_back(
          {Remark::Kind::NormLowered, norm->origins,
           fmt::format("GroupNorm of {} became INSTANCE_NORM over interleaved channels", norm->output()->type)});
      lower_interleaved(*norm, graph);
    }
    changed = true;
  }
  return changed;
}

}  // namespace circlet
