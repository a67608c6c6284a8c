// Operators that copy blocks of elements of any type, or make them up.
#include "interpreter/reference/kernels.h"
#include "interpreter/reference/numbers.h"
#include "interpreter/reference/strided.h"
#include "ir/ops/slicing.h"

namespace circlet::reference {
namespace {

/// The result whose elements are those of `from`, read as a block of these extents.
Tensors materialize(const KernelCall& call, const Ints& extents, const View& from) {
  const Tensor y = call.make();
  copy_block(extents, from, {y, strides_of(extents)});
  return {y};
}

Tensors repeat(const KernelCall& call, const Tensor& x) {
  const Ints extents = call.result_extents();
  return materialize(call, extents, {x, broadcast_strides(x.extents(), std::ssize(extents))});
}

Tensors permute_as(const KernelCall& call, const Ints& extents, const Ints& perm) {
  const Tensor y = call.make();
  permute(call.operand(0), extents, perm, y);
  return {y};
}

Tensors cut(const KernelCall& call, const Tensor& x, int64_t axis) {
  Tensors parts;
  View from{x};
  for (size_t i = 0; i < call.results.size(); ++i) {
    const Tensor& part = parts.emplace_back(call.make(i));
    copy_block(part.extents(), from, {part});
    from.start += part.extents()[axis] * from.strides[axis];
  }
  return parts;
}

}  // namespace

Tensors reshape(const KernelCall& call) { return {call.operand(0).reshaped(call.result_extents())}; }

Tensors transpose(const KernelCall& call) {
  return permute_as(call, call.operand(0).extents(), call.operand(1).to_ints());
}

Tensors depth_to_space(const KernelCall& call) {
  const Ints& x = call.operand(0).extents();
  const int64_t block = call[attr::block_size];
  return permute_as(call, {x[0], x[1], x[2], block, block, x[3] / block / block}, {0, 1, 3, 2, 4, 5});
}

Tensors space_to_depth(const KernelCall& call) {
  const Ints& x = call.operand(0).extents();
  const int64_t block = call[attr::block_size];
  return permute_as(call, {x[0], x[1] / block, block, x[2] / block, block, x[3]}, {0, 1, 3, 2, 4, 5});
}

Tensors join(const KernelCall& call) {
  const Tensor y = call.make();
  const int64_t rows = AroundAxis(y.extents(), resolve_axis(call[attr::axis], y.rank())).outer;
  View to{y, {y.size() / rows, 1}};
  for (const Tensor& part : call.operands) {
    const int64_t columns = part.size() / rows;
    copy_block({rows, columns}, {part, {columns, 1}}, to);
    to.start += columns;
  }
  return {y};
}

Tensors split(const KernelCall& call) { return cut(call, call.operand(1), call.axis(0, call.operand(1).rank())); }
Tensors split_v(const KernelCall& call) { return cut(call, call.operand(0), call.axis(2, call.operand(0).rank())); }

Tensors slice(const KernelCall& call) {
  View from{call.operand(0)};
  Ints counts;
  for (const AxisRange& range : slice_ranges(call)) {
    int64_t& stride = from.strides[counts.size()];
    from.start += range.begin.value() * stride;
    counts.push_back(range.count.value());
    if (counts.back() > 1) stride *= range.step;
  }
  return materialize(call, counts, from);
}

Tensors reverse(const KernelCall& call) {
  const Tensor& x = call.operand(0);
  View from{x};
  for (const int64_t axis : resolve_axes(call.operand(1).to_ints(), x.rank())) {
    from.start += (x.extents()[axis] - 1) * from.strides[axis];
    from.strides[axis] *= -1;
  }
  return materialize(call, x.extents(), from);
}

Tensors broadcast_to(const KernelCall& call) { return repeat(call, call.operand(0)); }
Tensors fill(const KernelCall& call) { return repeat(call, call.operand(1).reshaped({})); }

Tensors tile(const KernelCall& call) {
  const Tensor& x = call.operand(0);
  const Ints multiples = call.operand(1).to_ints(), strides = strides_of(x.extents());
  Ints extents;
  View from{x, {}};
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    extents.insert(extents.end(), {multiples[axis], x.extents()[axis]});
    from.strides.insert(from.strides.end(), {0, strides[axis]});
  }
  return materialize(call, extents, from);
}

/// An update that would stick out is moved inside.
Tensors update_slice(const KernelCall& call) {
  const Tensor y = repeat(call, call.operand(0))[0], &update = call.operand(1);
  const Ints starts = call.operand(2).to_ints();
  View to{y};
  for (int64_t axis = 0; axis < y.rank(); ++axis)
    to.start += std::clamp<int64_t>(starts[axis], 0, y.extents()[axis] - update.extents()[axis]) * to.strides[axis];
  copy_block(update.extents(), {update}, to);
  return {y};
}

Tensors pad(const KernelCall& call) {
  const Tensor& x = call.operand(0);
  const Tensor y = repeat(call, call.has(2) ? call.operand(2).reshaped({}) : Tensor::filled(x.dtype(), {}, 0))[0];
  const Ints pads = call.operand(1).to_ints();
  View to{y};
  for (int64_t axis = 0; axis < x.rank(); ++axis) to.start += pads[2 * axis] * to.strides[axis];
  copy_block(x.extents(), {x}, to);
  return {y};
}

Tensors shape(const KernelCall& call) { return {Tensor::of(call.result_extents(), call.operand(0).extents())}; }

Tensors range(const KernelCall& call) {
  return on_wide_numbers(call.operand(0).dtype(), [&]<class T>() -> Tensors {
    const T start = call.read<T>(0)[0], step = call.read<T>(2)[0];
    const TypedTensor<T> y = call.make<T>();
    for (int64_t i = 0; i < y.size(); ++i) y[i] = plus(start, times(static_cast<T>(i), step));
    return {y};
  });
}

}  // namespace circlet::reference
