#include "passes/legalize/upsampling.h"

#include "ir/ops/window.h"
#include "passes/engine/algebra.h"

namespace circlet {
namespace {

/// The taps [a, b, c] meet two doubled pixels as [a + b, c], and a step later as [a, b + c]. Each gets its own units.
Expr filters_for_both_steps(Expr filter, int64_t axis) {
  const Expr a = slice(filter, axis, 0, 1), b = slice(filter, axis, 1, 2), c = slice(filter, axis, 2, 3);
  return concat({concat({a + b, c}, axis), concat({a, b + c}, axis)}, 0);
}

Rewrite convolve_before_doubling(const Match& m) {
  const Node &conv = m.root(), *resize = defining_op(conv.inputs[0], Op::ResizeNearest);
  if (!resize || resize->attributes[attr::align_corners] || !is_unfused(conv) || conv.is_quantized() ||
      conv.attributes[attr::padding] != Padding::Same || !has_plain_3x3_window(conv.view()) ||
      is_grouped_convolution(conv.view()) || !conv.inputs[1]->constant || !conv.inputs[1]->has_one_use())
    return {};
  Builder& builder = m.builder();
  const Expr x = builder(resize->inputs[0]), y = m.result();
  if (!x.shape().is_static() || y.dim(1) != x.dim(1) * 2 || y.dim(2) != x.dim(2) * 2) return {};
  const Expr filter = filters_for_both_steps(filters_for_both_steps(m.input(1), 2), 1), bias = m.input(2);
  if (!filter.is_constant()) return {};
  // One TRANSPOSE_CONV would do the same, but XNNPACK computes that a row at a time.
  const Expr steps = builder.add(
      Op::Conv2D, {pad(x, {0, 0, 1, 1, 1, 1, 0, 0}), filter, bias ? concat({bias, bias, bias, bias}, 0) : bias},
      conv.attributes.with(attr::padding(Padding::Valid)));
  const Expr framed = builder.add(Op::DepthToSpace, {steps}, {attr::block_size(2)});
  Rewrite fused = builder.add(Op::Slice, {framed, builder.ints({0, 1, 1, 0}), sizes_of(builder, y.shape())});
  fused.remark = {Remark::Kind::Notice,
                  {},
                  "each 3x3 filter behind an upsampling grows to four of 2x2, which saves half of its multiply-adds"};
  return fused;
}

}  // namespace

Rule fuse_upsampling() { return {"fuse_upsampling", m_any_op({Op::Conv2D}), convolve_before_doubling}; }

}  // namespace circlet
