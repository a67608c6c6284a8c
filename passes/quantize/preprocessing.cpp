// A model that takes a camera's bytes standardizes them itself. Each step of that would round them again, and would
// cost an NPU as much for 3 channels as for 16.

#include "passes/engine/algebra.h"
#include "passes/quantize/quantize.h"
#include "passes/simplify/weights.h"

namespace circlet {
namespace {

/// An image as `(CAST(bytes) + shift) * scale`, with a number for each channel.
struct Standardized {
  const Node* cast = nullptr;
  std::vector<double> shift, scale;
  /// The permutation that lies between the bytes and the image, if any does.
  Expr permutation;

  /// Takes in one more step towards the bytes. Returns its operand, or null if it is no such step.
  const Value* absorb(const Node& step, Builder& builder) {
    if (step.op == Op::Transpose && !permutation) return permutation = builder(step.inputs[1]), step.inputs[0];
    const bool is_shift = step.op == Op::Add || step.op == Op::Sub;
    if ((!is_shift && step.op != Op::Mul && step.op != Op::Div) || !is_unfused(step) || !step.inputs[1]->constant)
      return nullptr;
    Expr numbers = builder(step.inputs[1]);
    numbers = reshape(numbers, numbers.shape().widened(4));
    if (permutation) numbers = transpose(numbers, permutation.ints());
    if (step.inputs[0]->type.shape != step.output()->type.shape ||
        !LinearOp::is_per_channel(numbers.shape(), {1, 1, 1, std::ssize(scale)}))
      return nullptr;
    const std::vector<double> each = numbers.tensor().to_doubles();
    for (size_t c = 0; c < scale.size(); ++c) {
      const double number = each[c % each.size()], factor = step.op == Op::Mul ? number : 1 / number;
      if (is_shift) shift[c] += step.op == Op::Add ? number : -number;
      if (!is_shift) shift[c] /= factor, scale[c] *= factor;
    }
    return step.inputs[0];
  }
};

std::optional<Standardized> standardized(Expr image) {
  const size_t channels = image.dim(3).value();
  Standardized found{.shift = std::vector(channels, 0.0), .scale = std::vector(channels, 1.0)};
  const Value* value = image.value();
  while (value && value->has_one_use() && value->producer && value->producer->op != Op::Cast)
    value = found.absorb(*value->producer, image.builder());
  found.cast = value && value->has_one_use() ? value->producer : nullptr;
  if (!found.cast || !is_integer(found.cast->inputs[0]->type.dtype) ||
      bit_width(found.cast->inputs[0]->type.dtype) != 8)
    return std::nullopt;
  // Channels that are shifted far apart would not fit one range.
  const auto is_near = [](double shift) { return std::abs(shift) <= UINT8_MAX; };
  return std::ranges::all_of(found.shift, is_near) ? std::optional(found) : std::nullopt;
}

Rewrite standardize_in_layer(const Match& m) {
  Builder& builder = m.builder();
  std::optional<LinearOp> layer = LinearOp::of(m.root(), builder);
  if (!layer || !layer->can_prepend(false) || !m.input(0).shape().is_static()) return {};
  const Node* padding = m.input(0).value()->has_one_use() ? defining_op(m.input(0).value(), Op::Pad) : nullptr;
  const Expr image = padding ? builder(padding->inputs[0]) : m.input(0);
  const std::optional<Standardized> steps = image.dim(3) == m.input(0).dim(3) ? standardized(image) : std::nullopt;
  if (!steps || steps->cast == image.value()->producer) return {};
  const auto by_channel = [&](const std::vector<double>& numbers) {
    return builder.constant(Tensor::of({1, 1, 1, std::ssize(numbers)}, numbers).converted(DType::F32));
  };
  // The shift stays before the layer, since the padding does not get it.
  Expr bytes = builder(steps->cast->inputs[0]), x;
  if (steps->permutation) bytes = transpose(bytes, steps->permutation.ints());
  if (const Node* moved = defining_op(bytes.value(), Op::Transpose)) {
    const Ints order = builder(moved->inputs[1]).ints();
    const Expr shift = transpose(by_channel(steps->shift), inverse(order));
    x = transpose(cast(builder(moved->inputs[0]), DType::F32) + shift, order);
  } else {
    const Shape rows{image.dim(0), 1, image.dim(1), image.dim(2) * image.dim(3)};
    const Expr shift = broadcast_to(by_channel(steps->shift), Ints{1, 1, image.dim(2).value(), image.dim(3).value()});
    x = reshape(cast(reshape(bytes, rows), DType::F32) + reshape(shift, {rows.back()}), image.shape());
  }
  layer->prepend(by_channel(steps->scale), {});
  return layer->build(padding ? pad(x, builder(padding->inputs[1]).ints()) : x);
}

}  // namespace

Rule fold_preprocessing() {
  return {"fold_preprocessing", m_any_op({Op::Conv2D, Op::DepthwiseConv2D}), standardize_in_layer};
}

}  // namespace circlet
