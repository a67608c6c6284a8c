#include "passes/simplify/weights.h"

#include <algorithm>
#include <cmath>

#include "ir/window.h"

namespace circlet {
namespace {

size_t input_operand(Op op) { return op == Op::TransposeConv ? 2 : 0; }
size_t bias_operand(Op op) { return op == Op::TransposeConv ? 3 : 2; }

Expr as_vector(Expr parameter) { return reshape(parameter, {parameter.shape().elements()}); }

Rule fold_into_layer() {
  const Pattern layer = made_by(Layer::ops()).used_once(), parameter = constant();
  return {"fold_into_layer", made_by({Op::Add, Op::Sub, Op::Mul, Op::Div}, {layer, parameter}),
          [=](const Match& m) -> Rewrite {
            std::optional<Layer> folded = Layer::of(m.node(layer), m.builder());
            if (!folded || !Layer::is_per_channel(m[parameter].shape(), m[layer].shape())) return {};
            // An infinite weight would turn sums into NaN.
            const auto is_safe = [&](double x) { return std::isfinite(m.root().op == Op::Div ? 1 / x : x); };
            if (!std::ranges::all_of(m[parameter].tensor().to_doubles(), is_safe)) return {};
            folded->append(m.root().op, m[parameter]);
            return folded->build(folded->input());
          }};
}

}  // namespace

std::vector<Op> Layer::ops() { return {Op::FullyConnected, Op::Conv2D, Op::DepthwiseConv2D, Op::TransposeConv}; }

Layer::Layer(const Node& node, Builder& builder)
    : node_(&node),
      input_(builder(node.input(input_operand(node.op)))),
      weights_(builder(node.input(1))),
      bias_(builder(node.input(bias_operand(node.op)))) {}

std::optional<Layer> Layer::of(const Node& node, Builder& builder) {
  if (std::ranges::count(ops(), node.op) == 0 || node.is_quantized()) return std::nullopt;
  Layer layer(node, builder);
  const bool fixed = layer.weights_.is_constant() && (!layer.bias_ || layer.bias_.is_constant());
  return fixed && layer.weights_.dtype() == DType::F32 ? std::optional(layer) : std::nullopt;
}

bool Layer::is_per_channel(const Shape& parameter, const Shape& tensor) {
  return tensor.rank() > 0 && fits_in(parameter, tensor.with(iota(0, tensor.rank() - 1), 1));
}

void Layer::append(Op op, Expr parameter) {
  parameter = as_vector(parameter);
  const int64_t channel_axis = node_->op == Op::DepthwiseConv2D ? 3 : 0;
  if (op == Op::Mul || op == Op::Div) {
    weights_ = apply(op, weights_, unsqueeze(parameter, other_axes({channel_axis}, weights_.rank())));
    if (!bias_) return;
  }
  if (!bias_) bias_ = parameter.builder().filled({weights_.dim(channel_axis).value()}, 0);
  bias_ = apply(op, as_vector(bias_), parameter);
}

bool Layer::can_prepend(bool with_shift) const {
  if (node_->op == Op::FullyConnected) return input_.rank() > 0 && input_.dim(-1) == weights_.dim(1);
  if (node_->op == Op::DepthwiseConv2D && node_->attributes[attr::depth_multiplier] != 1) return false;
  if (!with_shift) return true;
  const auto [down, across] = windows_of(node_->application());
  const bool unpadded = node_->attributes[attr::padding] == Padding::Valid || down.size * across.size == 1;
  return unpadded && node_->op != Op::TransposeConv;
}

void Layer::prepend(Expr scale, Expr shift) {
  if (shift) {
    const Ints summed = node_->op == Op::DepthwiseConv2D ? iota(0, 3) : iota(1, weights_.rank());
    append(Op::Add, sum(weights_ * as_vector(shift), summed));
  }
  if (scale) weights_ = weights_ * as_vector(scale);
}

Expr Layer::build(Expr input) const {
  Builder& builder = input.builder();
  std::vector<Expr> operands(bias_operand(node_->op) + 1, builder(node_->inputs[0]));
  operands[input_operand(node_->op)] = input;
  operands[1] = weights_;
  operands.back() = bias_;
  return builder.add(node_->op, operands, node_->attributes);
}

Rules weight_rules() { return {fold_into_layer()}; }

}  // namespace circlet
