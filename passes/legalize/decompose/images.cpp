// Decompositions of operators on images. None transposes the image.
#include <algorithm>

#include "ir/ops/window.h"
#include "passes/legalize/operands.h"
#include "passes/legalize/patterns.h"

namespace circlet {
namespace {

/// Spreads the channels of each pixel over a block of `down` by `across` pixels. Side by side, the parts that belong
/// to each row of a block are in the order of the result.
Expr spread_channels(Expr x, int64_t down, int64_t across) {
  const Shape shape{x.dim(0), x.dim(1) * down, x.dim(2) * across, x.dim(3) / (down * across)};
  return reshape(concat(split(x, 3, down), 2), shape, {x});
}

Rewrite depth_to_space_by_concat(const Match& m) {
  const int64_t block = m.root().attributes[attr::block_size];
  return spread_channels(m.input(0), block, block);
}

Rewrite space_to_depth_by_concat(const Match& m) {
  const int64_t block = m.root().attributes[attr::block_size];
  const Shape& y = m.result().shape();
  return concat(split(reshape(m.input(0), {y[0], y[1], y[2] * block, y[3] / block}), 2, block), 3);
}

Rewrite resize_nearest_by_gather(const Match& m) {
  Expr y = m.input(0);
  for (const int64_t axis : {2, 1}) {
    if (y.dim(axis).value() != m.result().dim(axis).value()) y = gather(y, nearest_pixels(m, axis), axis);
  }
  return y;
}

}  // namespace

/// The operator itself, run on the numbers of the pixels, says which pixel goes where.
Expr nearest_pixels(const Match& m, int64_t axis) {
  const int64_t from = m.input(0).dim(axis).value(), to = m.result().dim(axis).value();
  const Expr pixels = reshape(m.builder().ints(iota(0, from)), {1, from, 1, 1});
  const Expr nearest = m.builder().add(Op::ResizeNearest, {pixels, m.builder().ints({to, 1})}, m.root().attributes);
  require<Unsupported>(nearest.is_constant(), "its image is too large");
  return reshape(nearest, {to});
}

/// An image with dynamic dimensions can still be enlarged by whole factors.
Expr repeated_pixels(const Match& m) {
  const Expr x = m.input(0);
  const int64_t down = (m.result().dim(1) / x.dim(1)).value(), across = (m.result().dim(2) / x.dim(2)).value();
  // The runtimes find a pixel by the factor's inverse in float32, whose rounding tells on large factors.
  constexpr int64_t largest_factor = 16;
  if (m.root().attributes[attr::align_corners] || std::max(down, across) > largest_factor) return {};
  if (x.dim(1) * down != m.result().dim(1) || x.dim(2) * across != m.result().dim(2)) return {};
  const Expr row = concat(std::vector(across, x), 3);
  return as_result(m, concat(std::vector(down, row), 2));
}

/// Each pixel of a stride-sized block of the result is an ordinary convolution with every stride-th tap of the
/// filter. One CONV_2D computes them all as channels, so nothing is spent on inserted zeros.
Expr transpose_conv_as_conv(const Match& m) {
  const Expr x = m.input(2), bias = m.input(3);
  const std::array<Window, 2> windows = windows_of(m.root().view());
  const auto [down, across] = windows;
  const auto taps = [](const Window& window) { return ceil_div(window.size, window.stride).value(); };
  const Dim units = m.input(1).dim(0), channels = m.input(1).dim(3);
  const int64_t phases = down.stride * across.stride;

  Expr filter = pad(
      m.input(1), {0, 0, 0, taps(down) * down.stride - down.size, 0, taps(across) * across.stride - across.size, 0, 0});
  filter = reshape(filter, {units, taps(down), down.stride, taps(across), across.stride, channels});
  filter = m.builder().add(Op::Reverse, {filter, m.builder().ints({1, 3})});
  filter = reshape(transpose(filter, {2, 4, 0, 1, 3, 5}), {units * phases, taps(down), taps(across), channels});

  Ints pads(8, 0), cut_before(3), cut_after(3);
  for (const int64_t axis : {1, 2}) {
    const Window& window = windows[axis - 1];
    const Dim size = m.result().dim(axis);
    const int64_t beyond = (size - x.dim(axis) * window.stride).value();
    // The padding depends only on the dimension modulo the stride.
    cut_before[axis] = window.pads(beyond + window.size * window.stride, m.root().attributes[attr::padding])[0];
    pads[2 * axis] = taps(window) - 1;
    pads[2 * axis + 1] = max(ceil_div(beyond + cut_before[axis], window.stride), 0).value();
    cut_after[axis] = pads[2 * axis + 1] * window.stride - beyond - cut_before[axis];
  }

  const Expr biases = bias ? m.builder().add(Op::Tile, {reshape(bias, {units}), m.builder().ints({phases})}) : bias;
  Expr y = m.builder().add(Op::Conv2D, {pad(x, pads), filter, biases},
                           {attr::padding(Padding::Valid), attr::stride_h(1), attr::stride_w(1)});
  y = spread_channels(y, down.stride, across.stride);
  for (const int64_t axis : {1, 2}) {
    y = slice(y, axis, cut_before[axis], cut_after[axis] > 0 ? std::optional(-cut_after[axis]) : std::nullopt);
  }
  return y;
}

Rules image_decompositions() {
  return {
      decomposition("depth_to_space_by_concat", {Op::DepthToSpace}, depth_to_space_by_concat),
      decomposition("space_to_depth_by_concat", {Op::SpaceToDepth}, space_to_depth_by_concat),
      decomposition("resize_nearest_by_gather", {Op::ResizeNearest}, resize_nearest_by_gather),
      decomposition("resize_nearest_by_repeating", {Op::ResizeNearest}, repeated_pixels),
      decomposition("transpose_conv_by_conv", {Op::TransposeConv}, transpose_conv_as_conv),
  };
}

Rule split_grouped_convolution() {
  const auto is_grouped = [](const Value& y) { return is_grouped_convolution(y.producer->view()); };
  return {"split_grouped_convolution", m_any_op({Op::Conv2D}).where(is_grouped), [](const Match& m) -> Rewrite {
            const int64_t groups = (m.input(0).dim(3) / m.input(1).dim(3)).value();
            const Expr bias = m.input(2) ? reshape(m.input(2), {m.result().dim(3)}) : Expr();
            const auto images = split(m.input(0), 3, groups), filters = split(m.input(1), 0, groups);
            std::vector<Expr> parts = bias ? split(bias, 0, groups) : std::vector<Expr>(groups);
            for (int64_t i = 0; i < groups; ++i) parts[i] = reapplied(m, {images[i], filters[i], parts[i]})[0];
            return concat(parts, 3);
          }};
}

}  // namespace circlet
