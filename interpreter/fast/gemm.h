#pragma once

#include "interpreter/fast/simd/simd.h"
#include "interpreter/fast/thread_pool.h"
#include "interpreter/kernel_call.h"

namespace circlet::fast {

/// The rows of a plain matrix, as patches.
class MatrixRows {
 public:
  MatrixRows(int64_t rows, int64_t depth);
  Patches at(const float* data) const { return {data, starts_, only_run_, depth_}; }

 private:
  Ints starts_;
  std::array<int64_t, 1> only_run_ = {0};
  int64_t depth_;
};

/// The right-hand sides of matrix products, cut into panels of a few columns that lie in the order of their use.
class PackedMatrices {
 public:
  /// `matrices` is [..., depth, columns], or [..., columns, depth] if `transposed`.
  PackedMatrices(const Tensor& matrices, bool transposed, MemoryPool* memory, ThreadPool& threads);

  /// Those of the tensor that was packed.
  const Ints& extents() const { return extents_; }
  int64_t columns() const { return columns_; }

  /// y[rows, columns] = clamp(a[rows, depth] * the matrix of that number + bias[columns]). With pairs of
  /// int16 in the place of floats, the rows of y must be whole vectors.
  struct Product {
    Patches a;
    int64_t matrix;
    float* y;
    const float* bias = nullptr;
    Clamp clamp = {};
    bool has_pairs = false;
  };
  /// All have the same number of rows.
  void multiply(std::span<const Product> products, ThreadPool& threads) const;
  /// On the calling thread, and best for few rows. It may leave out the columns from `needed` on.
  void multiply(const Product& product, int64_t needed = INT64_MAX) const;

  /// The same work in pieces, for a caller that runs the loops itself: some rows of one product times one panel.
  struct Tile {
    int64_t product, top, rows, panel;
  };
  void for_each_tile(int64_t products, int64_t rows, ThreadPool& threads,
                     const std::function<void(const Tile&)>& visit) const;
  /// With no bias and no result yet.
  PanelTask task_for(const Patches& a, int64_t matrix, int64_t panel) const;

 private:
  void multiply_panel(const Product& product, int64_t panel) const;

  Simd loops_ = simd();
  Ints extents_;
  int64_t depth_, columns_, panel_count_;
  /// [matrix, panel, depth, panel width], with zeros past the last column.
  TypedTensor<float> panels_;
};

}  // namespace circlet::fast
