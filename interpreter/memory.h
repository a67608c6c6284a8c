#pragma once

#include <memory>

#include "ir/types/tensor.h"

namespace circlet {

/// Hands out tensors whose memory comes back when their last copy dies, be that inside a run or in the caller's
/// hands. So the first run of a static graph lays out its memory, and later runs touch no fresh page.
class MemoryPool {
 public:
  MemoryPool();

  Tensor allocate(DType dtype, Ints extents);
  /// Frees the blocks that were not asked for since the last call, so that changing sizes do not pile up.
  void trim();

 private:
  struct Shelf;
  /// Shared with the tensors, which may outlive the pool and die on any thread.
  std::shared_ptr<Shelf> shelf_;
};

/// From the heap if there is no pool.
inline Tensor allocate(MemoryPool* pool, DType dtype, Ints extents) {
  return pool ? pool->allocate(dtype, std::move(extents)) : Tensor(dtype, std::move(extents));
}

}  // namespace circlet
