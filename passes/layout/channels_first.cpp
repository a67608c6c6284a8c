#include "passes/layout/channels_first.h"

#include <algorithm>
#include <limits>

#include "ir/analysis/constants.h"
#include "ir/analysis/ranges.h"
#include "ir/ops/pinned.h"
#include "ir/ops/quantization_rules.h"
#include "ir/ops/window.h"
#include "passes/layout/permutations.h"
#include "passes/legalize/patterns.h"

namespace circlet {
namespace {

Expr added_pinned(Op op, const std::vector<Expr>& operands, const Attributes& attributes, const Type& result) {
  std::vector<const Value*> inputs(operands.size());
  std::ranges::transform(operands, inputs.begin(), &Expr::value);
  return operands[input_operand(op)].builder().add_declared(pinned_node(op, inputs, attributes), {result})[0];
}

/// The matched operator on these operands, with its data in the layout `perm`.
Expr pinned_in_layout(const Match& m, std::vector<Expr> operands, const Attributes& attributes,
                      const Ints& perm = {0, 3, 1, 2}) {
  const Op op = m.root().op;
  Expr& data = operands[input_operand(op)];
  data = transpose(data, perm);
  if (weights_spec(op)) operands[1] = transpose(operands[1], op == Op::Conv2D ? Ints{0, 3, 1, 2} : Ints{3, 0, 1, 2});
  const Type result = m.result().type().with(gathered(m.result().shape(), perm));
  return transpose(added_pinned(op, operands, attributes, result), inverse(perm));
}

/// Whether the operator that makes it is known to give no negative element.
bool is_never_negative(const Value& value) {
  if (value.type.quantization && covered_by(value.type).low >= 0) return true;
  const Node* node = as_transposition(&value).source->producer;
  const Activation fused = node ? node->attributes[attr::activation] : Activation::None;
  return node &&
         (node->op == Op::Relu || node->op == Op::Relu6 || fused == Activation::Relu || fused == Activation::Relu6);
}

/// The pads of the PAD before a window, if the window can add them itself. Otherwise there are none.
Ints absorbed_pads(const Node& node) {
  const Node* pad = node.inputs[0]->producer;
  if (!pad || (pad->op != Op::Pad && pad->op != Op::PadV2) || !shares_scale(*pad)) return {};
  const Ints table = constant_ints(*pad->inputs[1]).value_or(Ints(8, 1));
  if (node.attributes[attr::padding] != Padding::Valid || gathered(table, {0, 1, 6, 7}) != Ints(4, 0)) return {};
  const Ints pads = gathered(table, {2, 4, 3, 5});
  const auto [down, across] = windows_of(node.view());
  const bool sees_input = std::max(pads[0], pads[2]) < down.size && std::max(pads[1], pads[3]) < across.size;
  if (!weights_spec(node.op) && !sees_input) return {};
  if (pad->op == Op::PadV2 && pad->is_quantized()) {
    const auto lowest = static_cast<int64_t>(whole_numbers_of(pad->output()->type.dtype).low);
    return node.op == Op::MaxPool2D && constant_ints(*pad->inputs[2]) == Ints{lowest} ? pads : Ints();
  }
  const std::optional<double> filler = pad->op == Op::Pad ? 0 : constant_scalar(*pad->inputs[2]);
  const double least = is_never_negative(*pad->inputs[0]) ? 0 : std::numeric_limits<float>::lowest();
  return filler && (node.op == Op::MaxPool2D ? *filler <= least : *filler == 0) ? pads : Ints();
}

/// None if they are known only at run time.
Ints own_pads(const Node& node) {
  const Padding padding = node.attributes[attr::padding];
  Ints pads(4);
  for (size_t i = 0; const Window& window : windows_of(node.view())) {
    const Dim& size = node.inputs[0]->type.shape[1 + i];
    if (padding == Padding::Same && window.stride > 1 && !size.is_static()) return {};
    const auto [before, after] = window.pads(size.is_static() ? size.value() : 1, padding);
    pads[i] = before;
    pads[2 + i++] = after;
  }
  return pads;
}

Rewrite pin_window(const Match& m) {
  const Node& node = m.root();
  std::vector<Expr> operands = m.inputs();
  const Ints absorbed = absorbed_pads(node);
  if (absorbed.empty()) return pinned_in_layout(m, operands, node.attributes.with(attr::pads(own_pads(node))));
  operands[0] = m.builder()(node.inputs[0]->producer->inputs[0]);
  return pinned_in_layout(m, operands, node.attributes.with(attr::pads(absorbed)).with(attr::counts_pads(true)));
}

/// Its pads are what it crops off its full result.
Rewrite pin_transposed_window(const Match& m) {
  Ints pads(4), extension(2);
  for (int64_t i = 0; const Window& window : windows_of(m.root().view())) {
    const int64_t beyond = (m.result().dim(1 + i) - m.input(2).dim(1 + i) * window.stride).value();
    // The padding depends only on the dimension modulo the stride.
    pads[i] = window.pads(beyond + window.size * window.stride, m.root().attributes[attr::padding])[0];
    const int64_t rest = window.size - window.stride - pads[i] - beyond;
    pads[2 + i] = std::max<int64_t>(rest, 0);
    extension[i++] = std::max<int64_t>(-rest, 0);
  }
  std::vector<Expr> operands = m.inputs();
  operands[0] = {};
  return pinned_in_layout(m, operands,
                          m.root().attributes.with(attr::pads(pads)).with(attr::output_padding(extension)));
}

Rewrite pin_image_operator(const Match& m) { return pinned_in_layout(m, m.inputs(), m.root().attributes); }

/// Runtimes round the position of a pixel in different ways, and agree only where each is repeated.
Rewrite pin_nearest_pixels(const Match& m) {
  const auto repeats = [&](int64_t axis) {
    const Dim factor = m.result().dim(axis) / m.input(0).dim(axis);
    if (!factor.is_static() || m.input(0).dim(axis) * factor != m.result().dim(axis)) return false;
    // The inverse of a larger one may be too inexact in float32 to hit the borders.
    constexpr int64_t largest_factor = 16;
    return factor.value() <= largest_factor || m.root().attributes[attr::half_pixel_centers];
  };
  if (!m.root().attributes[attr::align_corners] && repeats(1) && repeats(2)) return pin_image_operator(m);
  return shares_scale(m.root()) ? gather(gather(m.input(0), nearest_pixels(m, 2), 2), nearest_pixels(m, 1), 1) : Expr();
}

Rewrite pin_channel_norm(const Match& m) {
  const Node& node = m.root();
  const int64_t rank = m.result().rank();
  const int64_t channels = node.op == Op::GroupNorm ? node.attributes[attr::channel_axis] : rank == 3 ? 1 : 3;
  return pinned_in_layout(m, m.inputs(), node.attributes, move_axis(channels, 1, rank));
}

/// More consumers have InstanceNormalization than GroupNormalization.
Rewrite pin_bare_group_norm(const Match& m) {
  if (!has_uniform_parameters(m.root().view())) return {};
  const Normalization norm = normalization_of(m.root().view());
  const Ints perm = move_axis(norm.channel_axis, 1, m.result().rank());
  const Expr x = transpose(m.input(0), perm);
  const Shape groups{x.dim(0), norm.groups, x.shape().part(1, x.rank()).elements() / norm.groups};
  const auto first = [&](size_t operand) { return slice(m.input(operand), 0, 0, norm.groups); };
  const Expr y = added_pinned(Op::InstanceNorm, {reshape(x, groups), first(1), first(2)}, {attr::epsilon(norm.epsilon)},
                              m.result().type().with(groups));
  return transpose(reshape_like(y, x), inverse(perm));
}

Rewrite pin_matmul(const Match& m) {
  const Attributes& flags = m.root().attributes;
  const Expr lhs = transposed_if(flags[attr::adjoint_lhs], m.input(0));
  const Expr rhs = transposed_if(flags[attr::adjoint_rhs], m.input(1));
  return added_pinned(Op::BatchMatMul, {lhs, rhs}, {}, m.result().type());
}

Rewrite pin_to_matrix(const Match& m) {
  const Expr x = m.input(0);
  const Dim depth = m.input(1).dim(1),
            rows = x.rank() == 2 && x.dim(1) == depth ? x.dim(0) : x.shape().elements() / depth;
  std::vector<Expr> operands = m.inputs();
  operands[0] = reshape(x, {rows, depth});
  const Type result = m.result().type().with({rows, m.input(1).dim(0)});
  return reshape(added_pinned(Op::FullyConnected, operands, m.root().attributes, result), m.result().shape(), {x});
}

/// Whether its last axis holds the channels of a convolution or a pool.
bool is_channels_last_image(const Value* value) {
  using enum Op;
  while (value->producer && value->type.shape.rank() == 4) {
    const Node& node = *value->producer;
    if (std::ranges::count(std::array{Conv2D, DepthwiseConv2D, TransposeConv, MaxPool2D, AveragePool2D}, node.op) > 0)
      return true;
    if (!has(node.op, Trait::Elementwise) && node.op != Concatenation) break;
    value = node.inputs[0]->constant ? node.inputs.back() : node.inputs[0];
  }
  return false;
}

/// The matched operator on other operands, with a result of another shape.
Expr in_shape(const Match& m, const std::vector<Expr>& operands, const Attributes& attributes, const Shape& shape) {
  Node node{.op = m.root().op, .attributes = attributes};
  std::ranges::transform(operands, std::back_inserter(node.inputs), &Expr::value);
  return m.builder().add_declared(std::move(node), {m.result().type().with(shape)})[0];
}

Rewrite read_image_channels_first(const Match& m) {
  const Node* flatten = m.root().inputs[0]->producer;
  const Value& weights = *m.root().inputs[1];
  if (!flatten || flatten->op != Op::Reshape || !is_channels_last_image(flatten->inputs[0])) return {};
  const Expr image = m.builder()(flatten->inputs[0]);
  const Ints perm{0, 3, 1, 2};
  const Shape filter = image.shape().with({0}, weights.type.shape[0]);
  const auto& scales = weights.type.quantization;
  if (!weights.constant || !weights.has_one_use() || (scales && scales->block_size > 0) ||
      filter.elements() != weights.type.shape.elements() || !moves_data(perm, image.shape()))
    return {};
  // The scales stay with their rows.
  const Expr codes =
      reshape(transpose(reshape(m.builder().constant(*weights.constant), filter), perm), m.input(1).shape());
  if (!codes.is_constant()) return {};
  std::vector<Expr> operands = m.inputs();
  operands[0] = m.builder().add(Op::Reshape, {transpose(image, perm), m.builder()(flatten->inputs[1])});
  operands[1] = m.builder().constant(*codes.value()->constant, scales, weights.name);
  return in_shape(m, operands, m.root().attributes, m.result().shape());
}

/// `softmax` on x, which is its operand in the layout `perm`.
Expr softmax_in_layout(const Node& softmax, Expr x, const Ints& perm) {
  return added_pinned(softmax.op, {x}, softmax.attributes.with(attr::axis(inverse(perm).back())),
                      softmax.output()->type.with(x.shape()));
}

Rewrite normalize_rows(const Match& m) {
  const Expr x = m.input(0);
  const int64_t first = resolve_axis(m.root().attributes[attr::axis], x.rank());
  if (first == x.rank() - 1) return {};
  const int64_t length = x.shape().part(first, x.rank()).elements().value();
  const Expr rows = reshape(x, concatenated(x.shape().part(0, first), {length}));
  const Expr y = in_shape(m, {rows, reshape(m.input(1), {length}), reshape(m.input(2), {length})},
                          m.root().attributes.with(attr::axis(first)), rows.shape());
  return reshape_like(y, x);
}

}  // namespace

Rules channels_first_rules() {
  using enum Op;
  return {
      {"pin_window", m_any_op({Conv2D, DepthwiseConv2D, MaxPool2D, AveragePool2D}), pin_window},
      {"pin_transposed_window", m_any_op({TransposeConv}), pin_transposed_window},
      {"pin_image_operator", m_any_op({ResizeBilinear, DepthToSpace, SpaceToDepth}), pin_image_operator},
      {"pin_nearest_pixels", m_any_op({ResizeNearest}), pin_nearest_pixels},
      {"pin_bare_group_norm", m_any_op({GroupNorm}), pin_bare_group_norm},
      {"pin_channel_norm", m_any_op({InstanceNorm, GroupNorm}), pin_channel_norm},
      {"pin_matmul", m_any_op({BatchMatMul}), pin_matmul},
      {"pin_to_matrix", m_any_op({FullyConnected}), pin_to_matrix},
      {"normalize_rows", m_any_op({LayerNorm}), normalize_rows},
  };
}

Rule flatten_channels_first() {
  return {"flatten_channels_first", m_any_op({Op::FullyConnected}), read_image_channels_first};
}

Rules softmax_axis_rules() {
  const Pattern softmax = m_any_op({Op::Softmax, Op::LogSoftmax}), once = softmax.used_once(), perm = m_constant();
  return {
      {"softmax_before_transpose", softmax,
       [](const Match& m) -> Rewrite {
         const auto [source, layout] = as_transposition(m.root().inputs[0]);
         if (source == m.root().inputs[0] || !m.root().inputs[0]->has_one_use()) return {};
         return transpose(softmax_in_layout(m.root(), m.builder()(source), inverse(layout)), layout);
       }},
      {"softmax_behind_transpose", m_transpose(once, perm),
       [=](const Match& m) -> Rewrite {
         const Ints layout = m[perm].ints();
         return softmax_in_layout(m.node(once), transpose(m.inputs(m.node(once))[0], layout), layout);
       }},
  };
}

}  // namespace circlet
