// An NPU multiplies at least 8 channels at once, and an image has 3. Where a convolution has a stride, neighbouring
// pixels can become channels of one, and the filter gets that much shorter.

#include "ir/ops/window.h"
#include "passes/engine/algebra.h"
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

Rewrite merge_pixels(const Match& m) {
  constexpr int64_t channels_at_once = 8;
  Builder& builder = m.builder();
  Expr image = m.input(0), filter = m.input(1);
  Ints pads{0, 0};
  const std::array<Window, 2> windows = windows_of(m.root().view());
  for (const int64_t axis : {1, 2}) {
    for (const int64_t count : windows[axis - 1].pads(image.dim(axis).value(), m.root().attributes[attr::padding]))
      pads.push_back(count);
  }
  pads.resize(8);
  if (const Node* padded = defining_op(image.value(), Op::Pad)) {
    std::ranges::transform(pads, builder(padded->inputs[1]).ints(), pads.begin(), std::plus());
    image = builder(padded->inputs[0]);
  }
  const Node* moved = defining_op(image.value(), Op::Transpose);
  const bool has_planes = moved && builder(moved->inputs[1]).ints() == Ints{0, 2, 3, 1};
  const int64_t axis = has_planes ? 1 : 2, length = image.dim(axis).value();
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
  filter = has_planes ? with_rows_merged(transpose(filter, {0, 3, 1, 2}), stride) : with_columns_merged(filter, stride);
  if (after < 0 || !filter.is_constant()) return {};
  image = has_planes ? with_rows_merged(builder(moved->inputs[0]), stride) : with_columns_merged(image, stride);
  const Attributes attributes = m.root().attributes.with((has_planes ? attr::stride_h : attr::stride_w)(1));
  return builder.add(Op::Conv2D, {pad(image, pads), filter, m.input(2)},
                     attributes.with(attr::padding(Padding::Valid)));
}

}  // namespace

Rule merge_strided_pixels() { return {"merge_strided_pixels", m_any_op({Op::Conv2D}), merge_pixels}; }

}  // namespace circlet
