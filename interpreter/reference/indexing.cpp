// Operators that select elements by index.
#include <cmath>
#include <cstring>

#include "interpreter/reference/kernels.h"
#include "interpreter/reference/numbers.h"
#include "interpreter/reference/strided.h"

namespace circlet::reference {
namespace {

int64_t checked_index(int64_t index, int64_t size) {
  require(0 <= index && index < size, "index {} is out of range for an axis of size {}", index, size);
  return index;
}

/// The slices of `x` at `indices` along one axis.
Tensor take(const KernelCall& call, const Tensor& x, int64_t axis, const Ints& indices) {
  const AroundAxis around(x.extents(), axis);
  const Tensor y = call.allocate(x.dtype(), Shape(x.extents()).with({axis}, std::ssize(indices)).extents());
  const int64_t bytes = around.inner * byte_width(x.dtype());
  const std::byte* const from = x.bytes().data();
  std::byte* to = y.bytes().data();
  for (int64_t outer = 0; outer < around.outer; ++outer) {
    for (const int64_t index : indices) {
      to = std::copy_n(from + (outer * around.length + checked_index(index, around.length)) * bytes, bytes, to);
    }
  }
  return y;
}

/// The number of the slice that each row of `indices` addresses in the leading axes of an array.
Ints slice_numbers(const Tensor& indices, const Ints& extents) {
  const Ints coordinates = indices.to_ints();
  const AroundAxis rows(indices.extents(), indices.rank() - 1);
  Ints numbers(rows.outer, 0);
  for (int64_t i = 0; i < indices.size(); ++i) {
    const int64_t size = extents[i % rows.length];
    numbers[i / rows.length] = numbers[i / rows.length] * size + checked_index(coordinates[i], size);
  }
  return numbers;
}

/// How far apart in the input two neighbours of a resized axis lie.
template <class T>
T resize_scale(const KernelCall& call, int64_t from, int64_t to) {
  const int64_t ends = call[attr::align_corners] && to > 1 ? 1 : 0;
  return static_cast<T>(from - ends) / static_cast<T>(to - ends);
}

template <class T>
TypedTensor<T> interpolate(const KernelCall& call, const TypedTensor<T>& x, int64_t axis, int64_t size) {
  const AroundAxis around(x.extents(), axis);
  const TypedTensor<T> y(call.allocate(x.dtype(), Shape(x.extents()).with({axis}, size).extents()));
  const T scale = resize_scale<T>(call, around.length, size), half = call[attr::half_pixel_centers] ? 0.5 : 0;
  for (int64_t line = 0; line < around.outer * size; ++line) {
    const T position = std::max<T>((line % size + half) * scale - half, 0);
    const auto neighbour = [&](T index) {
      return &x[(line / size * around.length + std::min<int64_t>(index, around.length - 1)) * around.inner];
    };
    const T *low = neighbour(std::floor(position)), *high = neighbour(std::ceil(position));
    const T weight = position - std::floor(position);
    for (int64_t i = 0; i < around.inner; ++i) {
      y[line * around.inner + i] = low == high ? low[i] : low[i] * (1 - weight) + high[i] * weight;
    }
  }
  return y;
}

}  // namespace

Tensors gather(const KernelCall& call) {
  const Tensor& x = call.operand(0);
  const int64_t axis = resolve_axis(call[attr::axis], x.rank());
  return {take(call, x, axis, call.operand(1).to_ints()).reshaped(call.result_extents())};
}

Tensors gather_nd(const KernelCall& call) {
  const Tensor& x = call.operand(0);
  const Ints numbers = slice_numbers(call.operand(1), x.extents()), extents = call.result_extents();
  const int64_t slice_size = product(extents) / std::ssize(numbers);
  return {take(call, x.reshaped({x.size() / slice_size, slice_size}), 0, numbers).reshaped(extents)};
}

Tensors scatter_nd(const KernelCall& call) {
  const Ints numbers = slice_numbers(call.operand(0), call.result_extents());
  return on_numbers(call.operand(1).dtype(), [&]<class T>() -> Tensors {
    const TypedTensor<T> updates = call.read<T>(1), y = call.make<T>();
    std::fill_n(y.data(), y.size(), 0);
    const int64_t slice_size = numbers.empty() ? 0 : updates.size() / std::ssize(numbers);
    const T* update = updates.data();
    for (const int64_t number : numbers) {
      for (T& element : std::span(&y[number * slice_size], slice_size)) element = plus(element, *update++);
    }
    return {y};
  });
}

Tensors select(const KernelCall& call) {
  const TypedTensor<bool> condition = call.read<bool>(0);
  const Tensor y = call.make();
  const auto strides = [&](size_t operand) { return broadcast_strides(call.operand(operand).extents(), y.rank()); };
  const int64_t width = byte_width(y.dtype());
  const std::byte *const yes = call.operand(1).bytes().data(), *const no = call.operand(2).bytes().data();
  std::byte* to = y.bytes().data();
  for (Walk walk(y.extents(), {strides(0), strides(1), strides(2)}); walk; walk.next()) {
    for (int64_t i = 0; i < walk.length(); ++i, to += width) {
      std::memcpy(to, condition[walk.at(0, i)] ? yes + walk.at(1, i) * width : no + walk.at(2, i) * width, width);
    }
  }
  return {y};
}

Tensors mirror_pad(const KernelCall& call) {
  const Ints pads = call.operand(1).to_ints();
  const int64_t repeats_edge = call[attr::mirror_mode] == MirrorMode::Reflect ? 0 : 1;
  Tensor y = call.operand(0);
  for (int64_t axis = 0; axis < y.rank(); ++axis) {
    const int64_t last = y.extents()[axis] - 1;
    Ints indices = iota(-pads[2 * axis], last + 1 + pads[2 * axis + 1]);
    if (std::ssize(indices) == last + 1) continue;
    for (int64_t& index : indices) {
      if (index < 0) index = -index - repeats_edge;
      if (index > last) index = 2 * last - index + repeats_edge;
    }
    y = take(call, y, axis, indices);
  }
  return {y};
}

Tensors resize_nearest(const KernelCall& call) {
  const float half = call[attr::half_pixel_centers] ? 0.5 : 0;
  const bool rounds = call[attr::align_corners];
  Tensor y = call.operand(0);
  for (const int64_t axis : {2, 1}) {
    const int64_t size = y.extents()[axis];
    Ints indices = iota(0, call.result_extents()[axis]);
    // In float32 in every mode, since its rounding decides which pixel the runtimes take.
    const float scale = resize_scale<float>(call, size, std::ssize(indices));
    for (int64_t& index : indices) {
      const float position = (static_cast<float>(index) + half) * scale;
      index = std::min<int64_t>(rounds ? std::round(position) : std::floor(position), size - 1);
    }
    y = take(call, y, axis, indices);
  }
  return {y};
}

Tensors resize_bilinear(const KernelCall& call) {
  const Ints extents = call.result_extents();
  return on_floats(call.operand(0).dtype(), [&]<class T>() -> Tensors {
    return {interpolate(call, interpolate(call, call.read<T>(0), 2, extents[2]), 1, extents[1])};
  });
}

}  // namespace circlet::reference
