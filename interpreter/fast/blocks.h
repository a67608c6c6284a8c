#pragma once

#include "interpreter/fast/simd/simd.h"
#include "interpreter/fast/thread_pool.h"
#include "interpreter/reference/strided.h"

namespace circlet::fast {

/// A rectangle of an index space, followed through several arrays.
struct Block {
  reference::PerArray starts;
  reference::StridedAxis rows, columns;

  /// Where it lies in the array of that number.
  template <class T>
  Rows<T> in(size_t array, T* data) const {
    return {data + starts[array], rows.strides[array]};
  }
  /// The same for an array whose elements either follow each other along a row, or repeat.
  Operand operand(size_t array, const float* data) const { return {in(array, data), columns.strides[array] == 0}; }
};

/// Cuts the two innermost of `axes` into blocks of at most that many rows and columns, and visits all on `threads`.
void for_each_block(std::vector<reference::StridedAxis> axes, int64_t rows, int64_t columns, ThreadPool& threads,
                    const std::function<void(const Block&)>& visit);

}  // namespace circlet::fast
