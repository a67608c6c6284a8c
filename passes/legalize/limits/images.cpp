// Convolutions, pools and resizing within a target's limits.
#include "ir/ops/window.h"
#include "passes/legalize/limits/limit_rewrites.h"

namespace circlet {
namespace {

Expr with_its_activation(const Match& m, Expr y) {
  const Activation activation = m.root().attributes[attr::activation];
  require<Unsupported>(activation == Activation::None || !m.root().is_quantized(), "it has a fused activation");
  return y ? activate(y, activation) : y;
}

/// The matched node with other strides, as VALID behind the padding that it had.
Expr slid_over_padding(const Match& m, int64_t down, int64_t across) {
  const Node& node = m.root();
  Builder& builder = m.builder();
  std::vector<Expr> operands = m.inputs();
  Expr& x = operands[0];
  Ints pads{0, 0};
  for (int64_t axis = 1; const Window& window : windows_of(node.view())) {
    const auto [before, after] = window.pads(x.dim(axis).value(), node.attributes[attr::padding]);
    require<Unsupported>(node.op != Op::MaxPool2D || after <= x.dim(axis).value(), "its padding exceeds its image");
    pads.insert(pads.end(), {before, after});
    ++axis;
  }
  pads.resize(8);
  Attributes valid =
      node.attributes.with(attr::padding(Padding::Valid)).with(attr::stride_h(down)).with(attr::stride_w(across));
  if (pads == Ints(8)) return reapplied(m, operands, valid)[0];

  if (node.op != Op::AveragePool2D) {
    // A window that reaches a mirrored pixel holds the pixel itself too, so its maximum stays.
    x = node.op == Op::MaxPool2D
            ? builder.add(Op::MirrorPad, {x, pad_table(builder, pads)}, {attr::mirror_mode(MirrorMode::Symmetric)})
            : pad(x, pads);
    return reapplied(m, operands, valid)[0];
  }
  // SAME does not count the zeros, so each average is divided by the share of its window that lies inside.
  require<Unsupported>(!node.is_quantized(), "it is quantized");
  valid.set(attr::activation(Activation::None));
  const auto average = [&](Expr image) { return builder.add(node.op, {pad(image, pads)}, valid); };
  const Expr factors = 1 / average(builder.filled(x.shape().with({0, 3}, 1).extents(), 1));
  require<Unsupported>(factors.is_constant(), "its image is too large");
  return with_its_activation(m, average(x) * factors);
}

Rewrite pad_explicitly(const Match& m, const Allowance& /*allowance*/) {
  const auto [down, across] = windows_of(m.root().view());
  return slid_over_padding(m, down.stride, across.stride);
}

/// It slides by a divisor of each stride, and a slice drops the results in between.
Rewrite stride_by_slicing(const Match& m, const Allowance& allowance) {
  const auto divisor = [&](const Window& window) {
    int64_t stride = std::min(allowance.max, window.stride);
    while (window.stride % stride != 0) --stride;
    return stride;
  };
  const auto [down, across] = windows_of(m.root().view());
  const Expr y = slid_over_padding(m, divisor(down), divisor(across));
  return slice(slice(y, 1, {}, {}, down.stride / divisor(down)), 2, {}, {}, across.stride / divisor(across));
}

/// Along the width, and then along the width of the transposed image.
Rewrite pool_axis_by_axis(const Match& m, const Allowance& /*allowance*/) {
  const auto [down, across] = windows_of(m.root().view());
  Expr y = m.input(0);
  for (const Window& window : {across, down}) {
    const Attributes line{attr::padding(m.root().attributes[attr::padding]), attr::filter_height(1), attr::stride_h(1),
                          attr::filter_width(window.size), attr::stride_w(window.stride)};
    y = transpose(window.size == 1 && window.stride == 1 ? y : reapplied(m, {y}, line)[0], {0, 2, 1, 3});
  }
  return with_its_activation(m, y);
}

Rewrite transpose_conv_in_phases(const Match& m, const Allowance& /*allowance*/) {
  return m.root().is_quantized() ? Expr() : with_its_activation(m, transpose_conv_as_conv(m));
}

Rewrite resize_by_repeating(const Match& m, const Allowance& /*allowance*/) { return repeated_pixels(m); }

Rewrite resize_by_picking(const Match& m, const Allowance& allowance) {
  Expr y = m.input(0);
  for (const int64_t axis : {2, 1}) y = picked(y, nearest_pixels(m, axis).ints(), axis, allowance);
  return y;
}

/// Resizing is linear, so along each axis it is the product with what it makes of an identity matrix.
Rewrite resize_by_products(const Match& m, const Allowance& /*allowance*/) {
  constexpr int64_t max_weights = 1 << 20;
  if (m.root().is_quantized()) return {};
  Builder& builder = m.builder();
  Expr y = m.input(0);
  for (const int64_t axis : {2, 1}) {
    const int64_t from = y.dim(axis).value(), to = m.result().dim(axis).value();
    if (from == to) continue;
    require<Unsupported>(from * std::max(from, to) <= max_weights, "it would take {} weights", from * to);
    const Expr pixels = builder.ints(iota(0, from));
    const Expr identity = cast(equal(reshape(pixels, {1, from, 1, 1}), pixels), DType::F32);
    const Expr weights = builder.add(m.root().op, {identity, builder.ints({to, 1})}, m.root().attributes);
    if (!weights.is_constant()) return {};
    const Ints perm = move_axis(axis, 3, 4);
    y = transpose(pointwise_conv(m, transpose(y, perm), weights), inverse(perm));
  }
  return y;
}

}  // namespace

std::vector<LimitRewrite> image_limit_rewrites() {
  using enum Op;
  const std::vector<Op> sliding{Conv2D, DepthwiseConv2D, AveragePool2D, MaxPool2D};
  const std::vector<std::string_view> factors{"factor", "factor_ratio", "align_corners", "half_pixel_centers"};
  return {
      {"pad_explicitly", sliding, {"kernel_size", "padding", "stride"}, pad_explicitly},
      {"stride_by_slicing", sliding, {"stride"}, stride_by_slicing},
      {"pool_axis_by_axis", {AveragePool2D, MaxPool2D}, {"kernel_height", "kernel_area"}, pool_axis_by_axis},
      {"transpose_conv_in_phases",
       {TransposeConv},
       {"stride", "factor", "factor_ratio", "cropping"},
       transpose_conv_in_phases},
      {"resize_by_repeating", {ResizeNearest}, factors, resize_by_repeating},
      {"resize_by_picking", {ResizeNearest}, factors, resize_by_picking},
      {"resize_by_products", {ResizeBilinear, ResizeNearest}, factors, resize_by_products},
  };
}

}  // namespace circlet
