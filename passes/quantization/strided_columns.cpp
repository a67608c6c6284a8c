// An NPU multiplies at least 8 channels at once, and an image has 3. Where a convolution strides along the width,
// a RESHAPE makes channels of the neighbouring pixels, and the filter gets that much narrower.

#include "ir/ops/window.h"
#include "passes/engine/algebra.h"
#include "passes/quantization/quantization.h"

namespace circlet {
namespace {

Rewrite merge_columns(const Match& m) {
  constexpr int64_t channels_at_once = 8;
  const auto [down, across] = windows_of(m.root().view());
  Expr image = m.input(0);
  const Expr filter = m.input(1);
  const int64_t stride = across.stride, channels = image.dim(3).value();
  if (stride == 1 || across.dilation > 1 || across.size < stride || stride * channels > channels_at_once ||
      filter.dim(3) != channels || !filter.is_constant() || m.root().is_quantized())
    return {};

  const Padding padding = m.root().attributes[attr::padding];
  auto [top, bottom] = down.pads(image.dim(1).value(), padding);
  int64_t left = across.pads(image.dim(2).value(), padding)[0];
  if (const Node* padded = defining_op(image.value(), Op::Pad)) {
    const Ints pads = m.builder()(padded->inputs[1]).ints();
    if (pads[0] + pads[1] + pads[6] + pads[7] != 0) return {};
    image = m.builder()(padded->inputs[0]);
    top += pads[2], bottom += pads[3], left += pads[4];
  }
  const int64_t width = image.dim(2).value(), before = (left + stride - 1) / stride, lead = before * stride - left;
  const int64_t taps = (lead + across.size + stride - 1) / stride,
                after = m.result().dim(2).value() - 1 + taps - before - width / stride;
  if (width % stride != 0 || after < 0) return {};

  const Expr merged = pad(reshape(image, {image.dim(0), image.dim(1), width / stride, stride * channels}),
                          {0, 0, top, bottom, before, after, 0, 0});
  const Expr narrow = reshape(pad(filter, {0, 0, 0, 0, lead, taps * stride - lead - across.size, 0, 0}),
                              {filter.dim(0), filter.dim(1), taps, stride * channels});
  if (!narrow.is_constant()) return {};
  return m.builder().add(Op::Conv2D, {merged, narrow, m.input(2)},
                         m.root().attributes.with(attr::stride_w(1)).with(attr::padding(Padding::Valid)));
}

}  // namespace

Rule merge_strided_columns() { return {"merge_strided_columns", m_any_op({Op::Conv2D}), merge_columns}; }

}  // namespace circlet
