#include "interpreter/fast/movement.h"

#include "interpreter/fast/blocks.h"
#include "interpreter/fast/kernels.h"

namespace circlet::fast {
namespace {

/// Copies a block of floats between arrays with these strides.
void copy_strided(const Ints& extents, const float* from, const Ints& from_strides, float* to, const Ints& to_strides,
                  ThreadPool& threads) {
  if (contains(extents, 0)) return;
  const Simd loops = simd();
  auto axes = reference::merged_axes(extents, {from_strides, to_strides});
  if (axes[0].strides[1] > 1) axes.insert(axes.begin(), reference::StridedAxis());
  if (axes[0].strides[0] <= 1) {
    const int64_t rows = parts_of(elements_per_task, axes[0].extent);
    return for_each_block(axes, rows, elements_per_task, threads, [&](const Block& block) {
      loops.copy_rows(block.operand(0, from), block.in(1, to), block.rows.extent, block.columns.extent);
    });
  }
  // The axis that is contiguous in the source makes a plane with the one that is in the result.
  std::swap(axes[1], *std::ranges::find(axes, 1, [](const auto& axis) { return axis.strides[0]; }));
  constexpr int64_t side = 256;
  for_each_block(axes, side, side, threads, [&](const Block& block) {
    const Rows<const float> columns{from + block.starts[0], block.columns.strides[0]};
    loops.transpose_rows(columns, block.in(1, to), block.rows.extent, block.columns.extent);
  });
}

}  // namespace

Tensor padded(const Tensor& x, const Ints& pads, float border, MemoryPool* memory, ThreadPool& threads) {
  Ints extents = x.extents();
  for (size_t i = 0; i < pads.size(); ++i) extents[i / 2] += pads[i];
  if (extents == x.extents()) return x;
  TypedTensor<float> y(allocate(memory, DType::F32, extents));
  const Ints strides = strides_of(extents), nowhere(x.rank(), 0);
  // Each axis in turn has its two borders cut off what is left.
  float* inside = y.data();
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const auto fill = [&](float* start, int64_t width) {
      extents[axis] = width;
      copy_strided(extents, &border, nowhere, start, strides, threads);
    };
    fill(inside, pads[2 * axis]);
    inside += pads[2 * axis] * strides[axis];
    fill(inside + x.extents()[axis] * strides[axis], pads[2 * axis + 1]);
    extents[axis] = x.extents()[axis];
  }
  copy_strided(extents, x.as<float>().data(), strides_of(extents), inside, strides, threads);
  return y;
}

bool has_whole_words(const Type& type) {
  return byte_width(type.dtype) == 1 && !type.shape.empty() && type.shape.back().is_static() &&
         type.shape.back().value() % 4 == 0;
}

TypedTensor<float> as_words(const Tensor& bytes) {
  const bool is_aligned = reinterpret_cast<uintptr_t>(bytes.bytes().data()) % alignof(float) == 0;
  Ints extents = bytes.extents();
  extents.back() /= 4;
  return TypedTensor<float>(is_aligned ? reinterpreted(bytes, DType::F32, extents)
                                       : Tensor::copy_of(DType::F32, extents, bytes.bytes()));
}

Tensor reinterpreted(const Tensor& x, DType dtype, const Ints& extents) {
  return {dtype, extents, {std::make_shared<Tensor>(x), x.bytes().data()}};
}

std::optional<Prepared> pad(const Node&, ThreadPool& threads) {
  return Prepared{[&threads](const KernelCall& call) -> Tensors {
    const float border = call.has(2) ? call.read<float>(2)[0] : 0;
    return {padded(call.operand(0), call.operand(1).to_ints(), border, call.memory, threads)};
  }};
}

std::optional<Prepared> transpose(const Node&, ThreadPool& threads) {
  return Prepared{[&threads](const KernelCall& call) -> Tensors {
    const TypedTensor<float> x = call.read<float>(0), y = call.make<float>();
    const Ints from = gathered(strides_of(x.extents()), call.operand(1).to_ints());
    copy_strided(y.extents(), x.data(), from, y.data(), strides_of(y.extents()), threads);
    return {y};
  }};
}

}  // namespace circlet::fast
