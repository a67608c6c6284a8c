// An NPU multiplies at least 8 channels at once, and an image has 3. Where a convolution has a stride, neighbouring
// pixels can become channels of one, and the filter gets that much shorter.

#include "ir/ops/window.h"
#include "passes/engine/algebra.h"
#include "passes/forms/forms.h"
#include "passes/simplify/simplify.h"

namespace circlet {
namespace {

/// [N,H,W,C] becomes [N,H,W/count,count*C], which moves nothing.
Expr with_columns_merged(Expr x, int64_t count) {
  return reshape(x, {x.dim(0), x.dim(1), x.dim(2) / count, x.dim(3) * count});
}

/// [N,C,H,W] becomes [N,H/count,W,C*count]. Two TRANSPOSEs of neighbouring axes cost an NPU less than one of all.
Expr with_rows_merged(Expr planes, int64_t count) {
  const Dim &batch = planes.dim(0), &channels = planes.dim(1), height = planes.dim(2) / count, &width = planes.dim(3);
  const Expr bands = transpose(reshape(planes, {batch, channels, height, count * width}), {0, 2, 1, 3});
  return transpose(reshape(bands, {batch, height, channels * count, width}), {0, 1, 3, 2});
}

/// [N,H,W,C] becomes [N,H/down,W/across,down*across*C].
Expr with_blocks_merged(Expr x, int64_t down, int64_t across) {
  const Dim height = x.dim(1) / down, width = x.dim(2) / across, line = x.dim(3) * across;
  const Expr blocks = transpose(reshape(x, {x.dim(0) * height, down, width, line}), {0, 2, 1, 3});
  return reshape(blocks, {x.dim(0), height, width, line * down});
}

/// The same from [N,C,H,W], with the channel of a pixel as the outermost index. No TRANSPOSE moves the last axis.
Expr with_blocks_of_planes_merged(Expr planes, int64_t down, int64_t across) {
  const Dim &batch = planes.dim(0), &channels = planes.dim(1), height = planes.dim(2) / down, &width = planes.dim(3);
  const Expr bands = transpose(reshape(planes, {batch, channels, height, down * width}), {0, 2, 1, 3});
  return with_blocks_merged(reshape(bands, {batch, height * channels * down, width, 1}), (channels * down).value(),
                            across);
}

/// The input of a convolution before its padding.
struct Source {
  explicit Source(const Match& m) : image(m.input(0)), windows(windows_of(m.root().view())) {
    Builder& builder = m.builder();
    for (const int64_t axis : {1, 2}) {
      std::ranges::copy(windows[axis - 1].pads(image.dim(axis).value(), m.root().attributes[attr::padding]),
                        pads.begin() + 2 * axis);
    }
    if (const Node* padded = defining_op(image.value(), Op::Pad)) {
      std::ranges::transform(pads, builder(padded->inputs[1]).ints(), pads.begin(), std::plus());
      image = builder(padded->inputs[0]);
    }
    const Node* moved = defining_op(image.value(), Op::Transpose);
    if (moved && builder(moved->inputs[1]).ints() == Ints{0, 2, 3, 1}) planes = builder(moved->inputs[0]);
  }

  Expr image;
  /// The same as [N,C,H,W], if it comes so.
  Expr planes;
  std::array<Window, 2> windows;
  Ints pads = Ints(8);
};

Rewrite merge_blocks(const Match& m, int64_t max_stride) {
  auto [image, planes, windows, pads] = Source(m);
  const auto [down, across] = windows;
  if (std::max(down.stride, across.stride) <= max_stride || down.dilation > 1 || across.dilation > 1 ||
      m.input(1).dim(3) != image.dim(3) || m.root().is_quantized())
    return {};
  Expr x = planes ? planes : image;
  Ints filter_pads(8);
  for (const int64_t axis : {1, 2}) {
    const auto [size, stride, dilation] = windows[axis - 1];
    const int64_t taps = (size + stride - 1) / stride, missing = (m.result().dim(axis).value() - 1 + taps) * stride -
                                                                 pads[2 * axis] - image.dim(axis).value();
    if (missing < 0) x = slice(x, planes ? axis + 1 : axis, 0, missing);
    pads[2 * axis + 1] = std::max<int64_t>(missing, 0);
    filter_pads[2 * axis + 1] = taps * stride - size;
  }
  const auto merged = planes ? with_blocks_of_planes_merged : with_blocks_merged;
  const Expr filter = transpose(pad(m.input(1), filter_pads), planes ? Ints{0, 3, 1, 2} : Ints{0, 1, 2, 3});
  x = pad(x, planes ? pads_before(pads, {0, 2, 3, 1}) : pads);
  const Attributes attributes = m.root().attributes.with(attr::stride_h(1)).with(attr::stride_w(1));
  return m.builder().add(
      Op::Conv2D, {merged(x, down.stride, across.stride), merged(filter, down.stride, across.stride), m.input(2)},
      attributes.with(attr::padding(Padding::Valid)));
}

Rewrite merge_pixels(const Match& m) {
  constexpr int64_t channels_at_once = 8;
  auto [image, planes, windows, pads] = Source(m);
  Expr filter = m.input(1);
  const int64_t axis = planes ? 1 : 2, length = image.dim(axis).value();
  const auto [size, stride, dilation] = windows[axis - 1];
  if (stride == 1 || dilation > 1 || size < stride || length % stride != 0 ||
      stride * image.dim(3).value() > channels_at_once || filter.dim(3) != image.dim(3) || m.root().is_quantized())
    return {};

  // Zeros in front of the filter make its padding a whole number of the merged pixels.
  const int64_t before = (pads[2 * axis] + stride - 1) / stride, lead = before * stride - pads[2 * axis];
  const int64_t taps = (lead + size + stride - 1) / stride,
                after = m.result().dim(axis).value() - 1 + taps - before - length / stride;
  Ints filter_pads(8);
  filter_pads[2 * axis] = lead, filter_pads[2 * axis + 1] = taps * stride - lead - size;
  pads[2 * axis] = before, pads[2 * axis + 1] = after;
  filter = pad(filter, filter_pads);
  filter = planes ? with_rows_merged(transpose(filter, {0, 3, 1, 2}), stride) : with_columns_merged(filter, stride);
  if (after < 0 || !filter.is_constant()) return {};
  image = planes ? with_rows_merged(planes, stride) : with_columns_merged(image, stride);
  const Attributes attributes = m.root().attributes.with((planes ? attr::stride_h : attr::stride_w)(1));
  return m.builder().add(Op::Conv2D, {pad(image, pads), filter, m.input(2)},
                         attributes.with(attr::padding(Padding::Valid)));
}

}  // namespace

Rule merge_strided_pixels() { return {"merge_strided_pixels", m_any_op({Op::Conv2D}), merge_pixels}; }

Rule convolve_blocks(int64_t max_stride) {
  return {"convolve_blocks", m_any_op({Op::Conv2D}), [=](const Match& m) { return merge_blocks(m, max_stride); }};
}

}  // namespace circlet
