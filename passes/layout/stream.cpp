#include "passes/layout/stream.h"

#include <algorithm>

#include "interpreter/evaluate.h"
#include "ir/analysis/constants.h"
#include "ir/build/op_builders.h"
#include "ir/ops/slicing.h"
#include "ir/ops/window.h"

namespace circlet {
namespace {

/// Whether each channel of its result comes from the same channel of all its operands, in the same way.
bool joins_channels(const Node& node) {
  if (node.op == Op::Concatenation) return !is_last_axis(node.attributes[attr::axis], node.output());
  return has(node.op, Trait::Elementwise) || (node.op == Op::Norm && node.attributes[attr::groups] <= 1);
}

bool has_scale_per_channel(const Type& type) { return type.quantization && type.quantization->is_per_axis(); }

/// The scales of quantized weights go with their channels.
Expr permuted_weights(Expr weights, Expr perm, int64_t axis) {
  if (!has_scale_per_channel(weights.type())) return gather(weights, perm, axis);
  Quantization scales = *weights.type().quantization;
  if (scales.axis == resolve_axis(axis, weights.rank())) {
    scales = {gathered(scales.scales, perm.ints()), gathered(scales.zero_points, perm.ints()), scales.axis};
  }
  Builder& builder = weights.builder();
  const Expr integers = gather(builder.constant(*weights.value()->constant), perm, axis);
  return builder.constant(*integers.value()->constant, std::make_shared<const Quantization>(std::move(scales)));
}

}  // namespace

bool is_last_axis(int64_t axis, const Value* value) {
  return resolve_axis(axis, value->type.shape.rank()) == value->type.shape.rank() - 1;
}

bool passes_channels_on(const Node& node) {
  const Value* x = node.inputs[0];
  const Shape &from = x->type.shape, &to = node.output()->type.shape;
  if (from.empty() || to.empty() || from.back() != to.back()) return false;
  if (has(node.op, Trait::Reduces))
    return !contains(resolve_axes(*constant_ints(*node.inputs[1]), from.rank()), from.rank() - 1);
  switch (node.op) {
    case Op::Gather: return !is_last_axis(node.attributes[attr::axis], x);
    case Op::StridedSlice: {
      const AxisRange range = slice_ranges(node.view()).back();
      return range.step == 1 && range.count == from.back() && !range.dropped;
    }
    case Op::Transpose: return is_last_axis(constant_ints(*node.inputs[1])->back(), x);
    case Op::Reshape:
    case Op::Slice:
    case Op::Pad:
    case Op::PadV2:
    case Op::MirrorPad:
    case Op::Tile:
    case Op::BroadcastTo:
    case Op::Softmax:
    case Op::AveragePool2D:
    case Op::MaxPool2D:
    case Op::ResizeBilinear:
    case Op::ResizeNearest: return true;
    default: return false;
  }
}

bool is_channels_last_group_norm(const Node& node) {
  return node.op == Op::Norm && !node.is_quantized() && node.attributes[attr::groups] > 1 &&
         is_last_axis(node.attributes[attr::channel_axis], node.inputs[0]);
}

ChannelStream::ChannelStream(const Value* seed, const Node* bridge, int64_t groups)
    : bridge_(bridge), groups_(groups), channels_(seed->type.shape.back()) {
  add(seed);
  for (size_t next = 0; next < values_.size(); ++next) {  // NOLINT(modernize-loop-convert): the list grows.
    const Value* value = values_[next];
    if (!value->producer || value->output_count > 0) {
      blocker_ = fmt::format("{} is an input or an output of the graph", quote(value->name));
    }
    if (value->producer) enter(value->producer, value);
    for (const Use& use : value->uses) enter(use.node, value);
  }
  if (bridge && seen_.contains(bridge->inputs[0]) && seen_.contains(bridge->output())) block(*bridge);
}

void ChannelStream::add(const Value* value) {
  if (seen_.insert(value).second) values_.push_back(value);
}

void ChannelStream::add_weights(const Node* node, size_t operand, int64_t axis) {
  const Value* weights = node->input(operand);
  if (!weights) return;
  if (!weights->constant || weights->type.shape.empty() ||
      weights->type.shape[resolve_axis(axis, weights->type.shape.rank())] != channels_)
    return block(*node);
  weights_.push_back({node, operand, axis});
}

void ChannelStream::block(const Node& node) {
  if (blocker_.empty()) blocker_ = fmt::format("{} depends on the order of the channels", describe(node));
}

void ChannelStream::enter(const Node* node, const Value* through) {
  if (node == bridge_) return;
  if (!node->is_pure() || has_scale_per_channel(through->type) || is_grouped_convolution(node->view()))
    return block(*node);
  if (node->op == Op::Shape) return through == node->output() ? block(*node) : void();
  const OperandSpec* weights = weights_spec(node->op);
  if (weights && weights->input_axis != weights->output_axis) return enter_layer(node, through);
  const bool is_group_norm = is_channels_last_group_norm(*node) && node->attributes[attr::groups] == groups_ &&
                             node->attributes[attr::centred] && !node->attributes[attr::epsilon_outside];
  const bool is_depthwise = node->op == Op::DepthwiseConv2D && node->attributes[attr::depth_multiplier] == 1;
  const bool joins = is_group_norm || is_depthwise || joins_channels(*node);
  const std::span<const Value* const> data = std::span(node->inputs).first(joins ? node->inputs.size() : 1);
  const bool is_data = through == node->output() || std::ranges::count(data, through) > 0;
  if (!is_data || !(joins || passes_channels_on(*node))) return block(*node);
  if (!seen_.insert(node).second) return;

  if (is_group_norm) group_norms_.push_back(node);
  add(node->output());
  for (size_t operand = 0; operand < data.size(); ++operand) {
    const Value* input = data[operand];
    if (!input || input->type.shape.empty() || input->type.shape.back() == 1) continue;
    if (input->constant) {
      add_weights(node, operand, -1);
    } else {
      add(input);
    }
  }
}

void ChannelStream::enter_layer(const Node* node, const Value* through) {
  const size_t input = input_operand(node->op), weights = weights_operand(node->op), bias = bias_operand(node->op);
  if (through == node->output()) {
    add_weights(node, weights, weights_spec(node->op)->output_axis);
    add_weights(node, bias, -1);
  } else if (through == node->inputs[input] && through != node->input(bias)) {
    add_weights(node, weights, weights_spec(node->op)->input_axis);
  } else {
    block(*node);
  }
}

void ChannelStream::permute(Graph& graph, const Ints& perm) const {
  Builder builder(graph, evaluate);
  builder.growth_budget().waive();
  const Expr indices = builder.ints(perm);
  for (const auto& [node, operand, axis] : weights_) {
    builder.set_scope(node->inputs[operand]->name, {});
    graph.set_input(node, operand, permuted_weights(builder(node->inputs[operand]), indices, axis).value());
  }
}

}  // namespace circlet
