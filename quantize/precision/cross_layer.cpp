// Cross-layer equalization: the layers that give a tensor scale its channels, and those that read it scale them back.

#include <algorithm>
#include <cmath>

#include "ir/analysis/constants.h"
#include "ir/build/op_builders.h"
#include "quantize/precision/equalization.h"

namespace circlet::quantizer {
namespace {

int64_t channel_count(const Value& value) { return value.type.shape.back().value(); }

bool joins_channels(const Node& node) {
  const int64_t rank = node.output()->type.shape.rank();
  return node.op == Op::Concatenation && resolve_axis(node.attributes[attr::axis], rank) == rank - 1;
}

/// The positions of the operands that must have a factor on a channel for the result to have it.
Ints carriers_of(const Node& node) {
  if (node.outputs.size() != 1 || node.output()->type.shape.empty()) return {};
  const Shape& shape = node.output()->type.shape;
  const auto has_its_channels = [&](const Value* x) {
    return !x->type.shape.empty() && x->type.shape.back() == shape.back();
  };
  const auto is_whole = [&](int64_t operand) { return node.inputs[operand]->type.shape == shape; };
  switch (node.op) {
    case Op::Add:
    case Op::Sub:
    case Op::Concatenation:
      return std::ranges::all_of(node.inputs, has_its_channels) ? iota(0, std::ssize(node.inputs)) : Ints();
    case Op::Mul: {
      const Node* second = node.inputs[1]->producer;
      return is_whole(1) && (!is_whole(0) || (second && weights_spec(second->op))) ? Ints{1}
             : is_whole(0)                                                         ? Ints{0}
                                                                                   : Ints();
    }
    case Op::Mean: {
      const std::optional<Ints> axes = constant_ints(*node.inputs[1]);
      const int64_t rank = node.inputs[0]->type.shape.rank();
      return axes && !contains(resolve_axes(*axes, rank), rank - 1) ? Ints{0} : Ints();
    }
    case Op::Pad:
    case Op::MaxPool2D:
    case Op::AveragePool2D:
    case Op::ResizeNearest:
    case Op::ResizeBilinear:
    case Op::Reshape: return has_its_channels(node.inputs[0]) ? Ints{0} : Ints();
    default:
      return has(node.op, Trait::Elementwise) && node.inputs.size() == 1 && is_homogeneous(node.op) ? Ints{0} : Ints();
  }
}

/// The x of a HARD_SWISH or a SiLU, which are x * gate(x), if a layer gives it for nothing else. Otherwise null.
const Value* gated_operand(const Node& node) {
  const auto is_gated = [&](const Value* x, size_t uses) {
    return x->producer && weights_spec(x->producer->op) && is_unfused(*x->producer) && is_unfused(node) &&
           x->uses.size() == uses && x->output_count == 0;
  };
  if (node.op == Op::HardSwish && is_gated(node.inputs[0], 1)) return node.inputs[0];
  for (size_t side = 0; node.op == Op::Mul && side < 2; ++side) {
    const Value *x = node.inputs[side], *gate = node.inputs[1 - side];
    const Node* sigmoid = gate->has_one_use() ? gate->producer : nullptr;
    if (sigmoid && sigmoid->op == Op::Logistic && sigmoid->inputs[0] == x && is_gated(x, 2)) return x;
  }
  return nullptr;
}

/// Scales the result of such a node. The layer gives a scaled x, which only the gate needs to have scaled back.
void scale_through_gate(Graph& graph, Statistics& statistics, const Node& node, const PerChannel& factors) {
  const Value& operand = *gated_operand(node);
  const bool is_hard = node.op == Op::HardSwish;
  Builder builder(graph, nullptr);
  builder.set_scope(node.output()->name, node.origins);
  // HARD_SWISH(x) is x / 2 * (clamp(x / 3, -1, 1) + 1).
  PerChannel forth = factors, back = reciprocals(factors);
  for (size_t c = 0; is_hard && c < factors.size(); ++c) forth[c] /= 2, back[c] *= 2.0F / 3;
  scale_output_channels(graph, statistics, *operand.producer, forth);
  const Expr x = builder(&operand), restoring = builder.constant(Tensor::of({std::ssize(back)}, back));
  const Expr gate = is_hard ? builder.add(Op::Mul, {x, restoring}, {attr::activation(Activation::ReluN1To1)}) + 1
                            : apply(Op::Logistic, x * restoring);
  const Value* scaled = (x * gate).value();
  graph.rename(scaled, node.output()->name);
  graph.replace(node.output(), scaled);
  graph.erase_if_unused(&node);
}

/// A tensor, with all others that must take a factor on one of its channels if it does.
class ScalableRegion {
 public:
  ScalableRegion(const Value& start, const Statistics& statistics, const Recipe& recipe)
      : statistics_(statistics), recipe_(recipe), members_{{&start, 0}} {
    constexpr size_t max_members = 64;
    for (size_t i = 0; is_closed_ && i < members_.size(); ++i) {
      const Member member = members_[i];
      const auto follows = [&](const Use& use) { return follow_reader(use, member.first); };
      is_closed_ = i < max_members && member.value->output_count == 0 && follow_producer(member) &&
                   std::ranges::all_of(member.value->uses, follows);
    }
  }

  /// Whether layers give all of it and read all of it.
  bool is_closed() const { return is_closed_; }
  bool has_gates() const { return !gates_.empty(); }
  /// A RELU6 clips a channel that has grown as soon as it is louder than it was in calibration.
  bool is_bounded() const { return std::ranges::any_of(limits_, &Limit::is_bounded); }

  /// The factors, as far as the other tensors have room for them. They are at least 1.
  PerChannel adjusted(PerChannel factors) const {
    for (const auto& [seen, first, is_bounded] : limits_) {
      const auto magnitude = [&, &seen = *seen](size_t c) { return std::max(seen.high[c], -seen.low[c]); };
      const float top = std::max(std::ranges::max(seen->high), -std::ranges::min(seen->low)) *
                        static_cast<float>(recipe_.equalization.headroom);
      const float end = is_bounded ? std::min(top, 6.0F) : top;
      for (size_t c = 0; c < seen->high.size(); ++c)
        factors[first + c] = std::max(std::min(factors[first + c], end / (2 * magnitude(c))), 1.0F);
    }
    if (gates_.empty()) return factors;
    // The constant of a gate has whole codes of 8 bits, and no fewer than 4, which 16 bits hold to a thousandth.
    const float least = std::ranges::min(factors);
    for (float& factor : factors) factor = UINT8_MAX / std::max(std::round(UINT8_MAX * least / factor), 4.0F);
    return factors;
  }

  void scale(Graph& graph, Statistics& statistics, const PerChannel& factors) const {
    const auto part = [&](const Value& value, int64_t first) {
      return PerChannel(factors.begin() + first, factors.begin() + first + channel_count(value));
    };
    for (const Member& member : members_) statistics.tensors.erase(member.value->name);
    for (const auto& [layer, first] : readers_)
      scale_input_channels(graph, statistics, {layer}, reciprocals(part(*layer->inputs[0], first)));
    for (const auto& [layer, first] : givers_)
      scale_output_channels(graph, statistics, *layer, part(*layer->output(), first));
    for (const Node* node : gates_) {
      statistics.tensors.erase(gated_operand(*node)->name);
      scale_through_gate(graph, statistics, *node, factors);
    }
  }

 private:
  /// Its channels are those from `first` on.
  struct Member {
    const Value* value;
    int64_t first;
  };
  /// A tensor whose channels have sizes of their own, and whose range must not grow.
  struct Limit {
    const ChannelObserver* seen;
    int64_t first;
    bool is_bounded;
  };

  bool join(const Value* value, int64_t first) {
    const auto known = std::ranges::find(members_, value, &Member::value);
    if (known != members_.end()) return known->first == first;
    members_.push_back({value, first});
    return true;
  }

  /// Returns whether its channels have been observed.
  bool limit_by(const Value& value, int64_t first, bool is_bounded = false) {
    const TensorStatistics* seen = statistics_.of(value);
    if (!seen || seen->channels.rows == 0) return false;
    limits_.push_back({&seen->channels, first, is_bounded});
    return true;
  }

  bool follow_producer(Member member) {
    auto [value, first] = member;
    const Node* node = value->producer;
    if (!node || node->outputs.size() != 1) return false;
    if (const Value* x = gated_operand(*node)) {
      gates_.push_back(node);
      return is_scalable(*x->producer, recipe_) && channel_count(*x) == channel_count(*members_[0].value) &&
             limit_by(*x, first);
    }
    if (!has_homogeneous_activation(*node) &&
        !(node->attributes[attr::activation] == Activation::Relu6 && limit_by(*value, first, true)))
      return false;
    if (weights_spec(node->op)) return givers_.emplace_back(node, first), is_scalable(*node, recipe_);
    if (joins_channels(*node)) {
      return std::ranges::all_of(node->inputs, [&, next = first](const Value* part) mutable {
        return join(part, std::exchange(next, next + channel_count(*part)));
      });
    }
    const Ints carriers = carriers_of(*node);
    return !carriers.empty() &&
           std::ranges::all_of(carriers, [&](int64_t operand) { return join(node->inputs[operand], member.first); });
  }

  bool follow_reader(const Use& use, int64_t first) {
    const Node& node = *use.node;
    const Value& value = *node.inputs[use.operand];
    const bool is_layer = use.operand == 0 && is_scalable(node, recipe_);
    if (&value != members_[0].value && (is_layer || node.op == Op::Add || node.op == Op::Sub || node.op == Op::Mul))
      limit_by(value, first);
    if (is_layer) return readers_.emplace_back(&node, first), true;
    if (node.op == Op::Concatenation && joins_channels(node))
      return std::ranges::count(members_, node.output(), &Member::value) > 0;
    return !gated_operand(node) && contains(carriers_of(node), static_cast<int64_t>(use.operand)) &&
           join(node.output(), first);
  }

  const Statistics& statistics_;
  const Recipe& recipe_;
  std::vector<Member> members_;
  std::vector<Limit> limits_;
  std::vector<std::pair<const Node*, int64_t>> givers_, readers_;
  std::vector<const Node*> gates_;
  bool is_closed_ = true;
};

}  // namespace

bool equalize_across_layers(Graph& graph, Statistics& statistics, const EqualizationGoal& goal, const Recipe& recipe) {
  // Of the tensors of a region, the one with the most rows says most about its channels.
  std::multimap<int64_t, std::vector<const Node*>, std::greater<>> by_rows;
  for (const auto& [id, layers] : scalable_layers_by_input(graph, recipe)) {
    if (const TensorStatistics* seen = statistics.of(*layers[0]->inputs[0]))
      by_rows.emplace(seen->channels.rows, layers);
  }
  bool changed = false;
  SampledWeights weights;
  for (const auto& [rows, layers] : by_rows) {
    const Value& input = *layers[0]->inputs[0];
    const TensorStatistics* seen = statistics.of(input);
    if (!seen) continue;
    const ScalableRegion region(input, statistics, recipe);
    if (!region.is_closed() || (region.has_gates() && !goal.includes_gates)) continue;
    const double needed = std::max({gain_needed(*seen, goal, recipe.equalization),
                                    region.is_bounded() ? recipe.equalization.sure_gain : 0,
                                    region.has_gates() ? recipe.equalization.gain_of_a_gate : 0});
    if (std::isinf(needed)) continue;
    const auto adjust = [&](PerChannel factors) { return region.adjusted(std::move(factors)); };
    const auto [factors, gain] = best_factors(input, *seen, layers, goal.resolution, adjust, weights, recipe);
    if (gain < needed) continue;
    region.scale(graph, statistics, factors);
    changed = true;
  }
  return changed;
}

}  // namespace circlet::quantizer
