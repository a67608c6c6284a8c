#pragma once

// Sparse tensors as Circle stores them: a tree with a level for each axis, and one for each axis of a block.

#include <vector>

#include "ir/types/tensor.h"

namespace circlet {

struct Sparsity {
  struct Level {
    bool is_dense = true;
    /// How many indices it has, if it is dense or an axis of a block.
    int64_t size = 0;
    /// If it is sparse, node i above has the children indices[segments[i]] up to indices[segments[i + 1]].
    Ints segments = {}, indices = {};
  };
  /// The axis of each level. Those of a block are numbered from the tensor's rank.
  Ints traversal_order;
  /// For each axis of a block, the tensor's axis that it is a part of.
  Ints block_map;
  std::vector<Level> levels;
};

/// The tensor whose stored elements are `bytes`. Throws if they or the levels do not fit.
Tensor densified(const Sparsity& sparsity, std::span<const std::byte> bytes, DType dtype, const Ints& extents);

/// The bytes of the elements to store. It completes the levels, of which the kinds and the blocks' sizes are given.
Tensor sparsified(Sparsity& sparsity, const Tensor& dense);

}  // namespace circlet
