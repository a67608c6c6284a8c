#pragma once

#include "interpreter/fast/thread_pool.h"
#include "interpreter/memory.h"

namespace circlet::fast {

/// `pads` holds (before, after) for each axis of a float32 tensor in turn. With none, nothing is copied.
Tensor padded(const Tensor& x, const Ints& pads, float border, MemoryPool* memory, ThreadPool& threads);

/// It shares the bytes.
Tensor reinterpreted(const Tensor& x, DType dtype, const Ints& extents);
/// Whether it has bytes, and a multiple of four of them along its last axis.
bool has_whole_words(const Type& type);
/// Each four bytes of such a tensor as one float, for a kernel that only moves them or knows what they are.
TypedTensor<float> as_words(const Tensor& bytes);

}  // namespace circlet::fast
