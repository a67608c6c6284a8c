#include "quantize/precision/loud_units.h"

#include <algorithm>
#include <array>

#include "interpreter/evaluate.h"
#include "ir/build/op_builders.h"
#include "quantize/precision/channels.h"

namespace circlet::quantizer {
namespace {

/// A layer, its activation function, and the layer behind that.
using Block = std::array<const Node*, 3>;

std::optional<Block> block_ending_in(const Node& last, const Recipe& recipe) {
  const auto is_layer = [&](const Node* node) {
    return node && node->op == Op::FullyConnected && is_unfused(*node) && is_scalable(*node, recipe);
  };
  const Node* function = is_layer(&last) ? last.inputs[0]->producer : nullptr;
  if (!function || !has(function->op, Trait::Elementwise) || function->inputs.size() != 1 ||
      is_homogeneous(function->op) || !function->output()->has_one_use() || !function->inputs[0]->has_one_use())
    return std::nullopt;
  const Node* first = function->inputs[0]->producer;
  return is_layer(first) ? std::optional(Block{first, function, &last}) : std::nullopt;
}

/// The results of the block for these hidden units alone.
std::array<Expr, 3> on_units(const Block& block, Ints units, Expr last_bias, Builder& builder) {
  const auto [first, function, last] = block;
  std::ranges::sort(units);
  const auto picked = [&](const Value* x, int64_t axis) {
    return x ? gather(builder(x), builder.ints(units), axis) : Expr();
  };
  const Expr hidden =
      builder.add(first->op, {builder(first->inputs[0]), picked(first->inputs[1], 0), picked(first->input(2), -1)},
                  first->attributes);
  const Expr activated = builder.add(function->op, {hidden}, function->attributes);
  return {hidden, activated,
          builder.add(last->op, {activated, picked(last->inputs[1], 1), last_bias}, last->attributes)};
}

}  // namespace

bool split_loud_units(Graph& graph, Statistics& statistics, const Recipe& recipe) {
  const int64_t count = recipe.equalization.loud_units;
  Builder builder(graph, evaluate);
  bool changed = false;
  for (const Node* last : graph.nodes()) {
    const std::optional<Block> block = block_ending_in(*last, recipe);
    const TensorStatistics* seen = block ? statistics.of(*last->inputs[0]) : nullptr;
    if (!block || !seen || std::ssize(seen->channels.high) < count * count) continue;
    const auto magnitude = [&](int64_t unit) { return std::max(seen->channels.high[unit], -seen->channels.low[unit]); };
    Ints order = iota(0, std::ssize(seen->channels.high));
    std::ranges::sort(order, {}, [&](int64_t unit) { return std::pair(-magnitude(unit), unit); });
    if (magnitude(order[0]) <= recipe.equalization.least_loudness * magnitude(order[count])) continue;

    builder.set_scope(last->output()->name, last->origins);
    const auto quiet = on_units(*block, {order.begin() + count, order.end()}, builder(last->input(2)), builder);
    const Expr sum = quiet[2] + on_units(*block, {order.begin(), order.begin() + count}, {}, builder)[2];
    for (size_t i = 0; i < quiet.size(); ++i) {
      const std::string name = (*block)[i]->output()->name;
      statistics.tensors.erase(name);
      graph.rename(quiet[i].value(), name);
    }
    graph.replace(last->output(), sum.value());
    graph.erase_if_unused(last);
    changed = true;
  }
  return changed;
}

}  // namespace circlet::quantizer
