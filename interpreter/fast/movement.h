#pragma once

#include "interpreter/fast/thread_pool.h"
#include "interpreter/memory.h"

namespace circlet::fast {

/// `pads` holds (before, after) for each axis of a float32 tensor in turn. With none, nothing is copied.
Tensor padded(const Tensor& x, const Ints& pads, float border, MemoryPool* memory, ThreadPool& threads);

}  // namespace circlet::fast
