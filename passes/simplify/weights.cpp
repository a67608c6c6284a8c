#include "passes/simplify/weights.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/ops/window.h"
#include "passes/layout/stream.h"
#include "passes/simplify/rounding.h"

namespace circlet {
namespace {

Expr as_vector(Expr parameter) { return reshape(parameter, {parameter.shape().elements()}); }

std::vector<Op> arithmetic_ops() { return {Op::Add, Op::Sub, Op::Mul, Op::Div}; }

bool is_shift(Op op) { return op == Op::Add || op == Op::Sub; }

/// Reading larger weights would compute them once more for each fold.
bool is_cheap_to_read(Expr weights) {
  return weights.is_constant() && weights.value()->constant->steps() == 0 &&
         weights.value()->constant->size() <= 1 << 14;
}

/// Whether `op` with that constant can go into weights beside `tensor`. An infinite weight would turn sums into NaN.
bool can_fold(Op op, Expr parameter, Expr tensor) {
  const auto is_safe = [&](double x) { return std::isfinite(static_cast<float>(op == Op::Div ? 1 / x : x)); };
  return LinearOp::is_per_channel(parameter.shape(), tensor.shape()) &&
         std::ranges::all_of(parameter.tensor().to_doubles(), is_safe);
}

/// What a MUL or DIV by that constant multiplies with.
Expr factor_of(Op op, Expr parameter) { return op == Op::Div ? 1 / parameter : parameter; }

/// op(layer(x), parameter) as one layer, or an empty Expr unless a layer makes `result` for one user.
Expr appended(Expr result, Op op, Expr parameter) {
  const Node* node = result.value()->producer;
  if (!node || !is_unfused(*node) || !result.value()->has_one_use()) return {};
  std::optional<LinearOp> linear = LinearOp::of(*node, result.builder());
  if (!linear || !can_fold(op, parameter, result)) return {};
  linear->append(op, parameter);
  return linear->build(linear->input());
}

Rule fold_into_layer(const std::vector<Op>& ops = arithmetic_ops()) {
  const Pattern linear = m_op(ops_with(OperandRole::Weights)), parameter = m_constant();
  return {"fold_into_layer", m_op(ops, {linear, parameter}),
          [=](const Match& m) -> Rewrite { return appended(m[linear], m.root().op, m[parameter]); }};
}

/// A grouped convolution is a layer for each group, concatenated along the channels.
Rule fold_into_groups() {
  const Pattern concatenation = m_op(Op::Concatenation).used_once(), parameter = m_constant();
  return {"fold_into_groups", m_op(arithmetic_ops(), {concatenation, parameter}), [=](const Match& m) -> Rewrite {
            const Node& node = m.node(concatenation);
            const int64_t axis = resolve_axis(node.attributes[attr::axis], m[concatenation].rank());
            if (axis != m[concatenation].rank() - 1 ||
                !LinearOp::is_per_channel(m[parameter].shape(), m[concatenation].shape()))
              return {};
            const Expr all_channels = broadcast_to(as_vector(m[parameter]), Ints{m[concatenation].dim(axis).value()});
            std::vector<Expr> parts;
            int64_t end = 0;
            for (const Value* part : node.inputs) {
              const int64_t begin = std::exchange(end, end + part->type.shape.back().value());
              if (!parts.emplace_back(appended(m.builder()(part), m.root().op, slice(all_channels, 0, begin, end))))
                return {};
            }
            return concat(parts, axis);
          }};
}

/// Whether a node moves or drops whole pixels of its first operand, with their channels as they were.
bool moves_pixels(const Node& node) {
  const bool moves = node.op == Op::Slice || node.op == Op::StridedSlice || node.op == Op::Reshape;
  return moves && is_unfused(node) && passes_channels_on(node);
}

/// A transposed convolution is cropped, and a 1-D one then reshaped as well.
Rule fold_through_moves() {
  const Pattern moved = m_op({Op::Slice, Op::StridedSlice, Op::Reshape}), parameter = m_constant();
  return {"fold_through_moves", m_op(arithmetic_ops(), {moved, parameter}), [=](const Match& m) -> Rewrite {
            if (!LinearOp::is_per_channel(m[parameter].shape(), m[moved].shape())) return {};
            std::vector<const Node*> moves;
            const Value* source = m[moved].value();
            while (moves.size() < 2 && source->has_one_use() && source->producer && moves_pixels(*source->producer)) {
              source = moves.emplace_back(source->producer)->inputs[0];
            }
            Expr y = appended(m.builder()(source), m.root().op, as_vector(m[parameter]));
            for (; y && !moves.empty(); moves.pop_back()) {
              std::vector<Expr> operands = m.inputs(*moves.back());
              operands[0] = y;
              y = m.builder().add(moves.back()->op, operands, moves.back()->attributes);
            }
            return y;
          }};
}

/// Whether only constant arithmetic and changes of layout lie between a normalization and `value`. It looks a short way
/// back.
bool follows_norm(const Value* value) {
  constexpr int max_steps = 8;
  for (int step = 0; step < max_steps && value->producer; ++step) {
    const Node& node = *value->producer;
    if (has(node.op, Trait::Normalizes)) return true;
    const bool passes_on =
        node.op == Op::Transpose || node.op == Op::Reshape || std::ranges::count(arithmetic_ops(), node.op) > 0;
    if (!passes_on || (!node.inputs[0]->constant && !node.inputs[1]->constant)) return false;
    value = node.inputs[node.inputs[0]->constant ? 1 : 0];
  }
  return false;
}

/// The constant that is added to or subtracted from something else to give `value`, if there is one.
Expr shift_in(Expr value) {
  const Node* node = value.value()->producer;
  if (!node || !is_shift(node->op)) return {};
  const auto constant =
      std::ranges::find_if(node->inputs, [](const Value* operand) { return operand->constant.has_value(); });
  return constant == node->inputs.end() ? Expr() : value.builder()(*constant);
}

/// A large shift is there to cancel a large mean, which the layer's sums would have to carry in float32. It is
/// measured as the layer sees it, which is 1 for (x - 127.5) / 127.5.
bool is_small_shift(Expr shift) { return largest_magnitude(shift) <= 8; }

/// What the constant arithmetic right after `result` multiplies it with, at most.
double gain_after(Expr result) {
  constexpr int max_steps = 4;
  double gain = 1;
  const Value* value = result.value();
  for (int step = 0; step < max_steps && value->has_one_use(); ++step) {
    const auto [node, operand] = value->uses[0];
    if (std::ranges::count(arithmetic_ops(), node->op) == 0 || !node->inputs[1 - operand]->constant) break;
    if (!is_shift(node->op))
      gain *= largest_magnitude(factor_of(node->op, result.builder()(node->inputs[1 - operand])));
    value = node->output();
  }
  return gain;
}

/// Large weights, or a scale after the layer, magnify a shift as a scale before it does.
Rewrite fold_affine_before(LinearOp& layer, Expr x, Expr scale, Expr shift) {
  constexpr double max_term = 64;
  const double term = largest_magnitude(shift) * largest_magnitude(layer.weights()) * gain_after(layer.result());
  if (!is_small_shift(shift) || !(term <= max_term))
    return decline("to fold a large shift into weights: it would cancel");
  layer.prepend(scale, shift);
  return layer.build(x);
}

/// A layer with a scale before it. Once that is in the weights, the size of a shift before it can no longer be told.
/// So the two are judged together.
Rewrite fold_scale_before(LinearOp& layer, Expr x, Expr scale) {
  const Expr shift = shift_in(x);
  const bool shift_could_follow = shift && layer.can_prepend(true) && x.value()->has_one_use() &&
                                  LinearOp::is_per_channel(shift.shape(), x.shape());
  if (shift_could_follow && !is_small_shift(shift * scale)) {
    if (is_small_shift(shift)) return decline("to fold a scale into weights: it magnifies a shift, which would cancel");
  } else if (shift_could_follow && !is_small_shift(shift)) {
    const Node& step = *x.value()->producer;
    const size_t side = step.inputs[0] == shift.value() ? 1 : 0;
    const Expr source = x.builder()(step.inputs[side]);
    if (is_unfused(step) && (side == 0 || step.op == Op::Add) && source.shape() == x.shape()) {
      return fold_affine_before(layer, source, scale, (step.op == Op::Sub ? -shift : shift) * scale);
    }
  }
  layer.prepend(scale, {});
  return layer.build(x);
}

/// The scale and shift of a normalization are left to its plan, which knows what the target does with them.
Rule fold_before_layer() {
  const Pattern x = m_any(), parameter = m_constant(), step = m_op(arithmetic_ops(), {x, parameter}).used_once();
  const Pattern weights = m_constant().used_once();
  const Pattern linear = m_either(m_op({Op::FullyConnected, Op::Conv2D, Op::DepthwiseConv2D}, {step, weights}),
                                  m_op(Op::TransposeConv, {m_any(), weights, step}));
  return {"fold_before_layer", linear, [=](const Match& m) -> Rewrite {
            const Op op = m.node(step).op;
            std::optional<LinearOp> folded = LinearOp::of(m.root(), m.builder());
            if (!folded || !folded->can_prepend(is_shift(op)) || !can_fold(op, m[parameter], m[x]) ||
                follows_norm(m[x].value()))
              return {};
            if (!is_shift(op)) return fold_scale_before(*folded, m[x], factor_of(op, m[parameter]));
            return fold_affine_before(*folded, m[x], {}, op == Op::Sub ? -m[parameter] : m[parameter]);
          }};
}

}  // namespace

LinearOp::LinearOp(const Node& node, Builder& builder)
    : node_(&node),
      input_(builder(node.input(input_operand(node.op)))),
      weights_(builder(node.input(weights_operand(node.op)))),
      bias_(builder(node.input(bias_operand(node.op)))) {}

std::optional<LinearOp> LinearOp::of(const Node& node, Builder& builder) {
  if (!weights_spec(node.op) || node.is_quantized()) return std::nullopt;
  LinearOp linear(node, builder);
  const bool is_constant = linear.weights_.is_constant() && (!linear.bias_ || linear.bias_.is_constant());
  return is_constant && linear.weights_.dtype() == DType::F32 ? std::optional(linear) : std::nullopt;
}

bool LinearOp::is_per_channel(const Shape& parameter, const Shape& tensor) {
  return tensor.rank() > 0 && fits_in(parameter, tensor.with(iota(0, tensor.rank() - 1), 1));
}

void LinearOp::append(Op op, Expr parameter) {
  parameter = as_vector(parameter);
  const int64_t channel_axis = weights_spec(node_->op)->output_axis;
  if (is_shift(op)) {
    // A first bias is added after the sums, as the shift was.
    const Expr shift = op == Op::Sub ? -parameter : parameter;
    if (bias_ && largest_magnitude(bias_) != 0) {
      require_free_rounding();
      require_no_cancellation(as_vector(bias_), shift);
    }
    return add_to_bias(shift);
  }
  require_free_rounding();
  require_moderate(factor_of(op, parameter));
  set_weights(apply(op, weights_, unsqueeze(parameter, other_axes({channel_axis}, weights_.rank()))));
  if (bias_) bias_ = apply(op, as_vector(bias_), parameter);
}

bool LinearOp::can_prepend(bool with_shift) const {
  if (node_->op == Op::FullyConnected) return input_.rank() > 0 && input_.dim(-1) == weights_.dim(1);
  if (node_->op == Op::DepthwiseConv2D && node_->attributes[attr::depth_multiplier] != 1) return false;
  if (is_grouped_convolution(node_->view())) return false;
  if (!with_shift) return true;
  const auto [down, across] = windows_of(node_->view());
  const bool unpadded = node_->attributes[attr::padding] == Padding::Valid || down.size * across.size == 1;
  return unpadded && node_->op != Op::TransposeConv;
}

void LinearOp::prepend(Expr scale, Expr shift) {
  require_free_rounding();
  if (scale) require_moderate(scale);
  if (shift && node_->op == Op::DepthwiseConv2D) {
    add_to_bias(sum(weights_, iota(0, 3)) * as_vector(shift));
  } else if (shift) {
    const Expr by_tap = fully_connected(weights_, broadcast_to(as_vector(shift), {1, weights_.dim(-1)}));
    add_to_bias(sum(by_tap, iota(1, weights_.rank())));
  }
  if (scale) set_weights(weights_ * as_vector(scale));
}

void LinearOp::require_free_rounding() const {
  // The graph is asked first, since that reads no weights.
  if (input_.builder().discontinuities().follow(node_->output()) && !is_irreproducible(*node_))
    require_continuous_readers(result());
}

void LinearOp::set_weights(Expr weights) {
  require<Unsupported>(weights.is_constant(), "another copy of {} would make the model grow too much",
                       quote(weights_.value()->name));
  if (is_cheap_to_read(weights)) require_moderate(weights);
  weights_ = weights;
}

void LinearOp::add_to_bias(Expr shift) {
  shift = as_vector(shift);
  const int64_t channels = weights_.dim(weights_spec(node_->op)->output_axis).value();
  bias_ = (bias_ ? as_vector(bias_) : shift.builder().filled({channels}, 0)) + shift;
}

Expr LinearOp::build(Expr input) const {
  require<Unsupported>(!bias_ || bias_.is_constant(), "its bias would take too much time to compute");
  Builder& builder = input.builder();
  std::vector<Expr> operands;
  for (size_t i = 0; i < info(node_->op).operands.max_operands(); ++i) operands.push_back(builder(node_->input(i)));
  operands[input_operand(node_->op)] = input;
  operands[weights_operand(node_->op)] = weights_;
  operands[bias_operand(node_->op)] = bias_;
  return builder.add(node_->op, operands, node_->attributes);
}

Rules bias_rules() { return {fold_into_layer({Op::Add, Op::Sub})}; }

Rules weight_rules() { return {fold_into_layer(), fold_into_groups(), fold_through_moves(), fold_before_layer()}; }

}  // namespace circlet
