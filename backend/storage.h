#pragma once

// Ways to store weights that passes and the interpreter do not read. A model is only written after them.

#include <string>

#include "ir/model.h"

namespace circlet {

struct SparseFormat {
  /// The order of the tensor's axes and then of the block's, which are numbered from the tensor's rank.
  Ints traversal_order;
  /// For each axis of the tensor, whether it is stored in full.
  std::vector<bool> dense_axes;
  /// For each axis of a block, its size, and the axis of the tensor that it is a part of.
  Ints block_size = {}, block_map = {};
};

/// Stores each constant of that name sparsely. Throws if there is none.
void sparsify(Model& model, const std::string& name, const SparseFormat& format);

/// Stores the float32 weights of each FULLY_CONNECTED whose rows come in sixteens as SHUFFLED16x1FLOAT32.
void shuffle_weights(Model& model);

}  // namespace circlet
