#pragma once

#include "interpreter/call.h"
#include "interpreter/fast/simd.h"
#include "interpreter/fast/thread_pool.h"

namespace circlet::fast {

/// The right-hand sides of matrix products, cut into panels of a few columns that lie in the order of their use.
class PackedMatrices {
 public:
  /// `matrices` is [..., depth, columns], or [..., columns, depth] if `transposed`.
  PackedMatrices(const Tensor& matrices, bool transposed, MemoryPool* memory);

  /// Those of the tensor that was packed.
  const Ints& extents() const { return extents_; }

  /// y[rows, columns] = a[rows, depth] * the matrix of that number.
  struct Product {
    const float* a;
    int64_t matrix;
    float* y;
  };
  /// `bias`, unless it is null, is added to each row.
  void multiply(std::span<const Product> products, int64_t rows, const float* bias, ThreadPool& threads) const;

 private:
  void multiply_block(const Product& product, int64_t rows, int64_t first_panel, const float* bias) const;

  Simd loops_ = simd();
  Ints extents_;
  int64_t depth_, columns_, panel_count_;
  /// [matrix, panel, depth, panel width], with zeros past the last column.
  Tensor panels_;
};

}  // namespace circlet::fast
