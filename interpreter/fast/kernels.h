#pragma once

#include <optional>

#include "interpreter/execute.h"
#include "interpreter/fast/simd/simd.h"
#include "interpreter/fast/thread_pool.h"
#include "ir/graph.h"

namespace circlet::fast {

/// A kernel that was made for one node.
struct Prepared {
  Kernel run;
  /// The constant operands that it keeps in a layout of its own, and is not given again.
  Ints packed = {};
  /// Whether it applies the fused activation itself.
  bool activates = false;
};

/// Nothing if there is no fast kernel for the node or if it declines, and then the reference kernel runs.
std::optional<Prepared> prepare(const Node& node, ThreadPool& threads, bool saves_memory = false);

/// The same for a node that computes on quantized tensors. It gives the integers of integer/kernels.h.
std::optional<Prepared> prepare_quantized(const Node& node, ThreadPool& threads);

// Each sees only nodes whose data is float32. Dimensions may be dynamic.
using Preparation = std::optional<Prepared>(const Node& node, ThreadPool& threads);
Preparation map, combine, softmax, normalize, reduce, row_maximum, transpose, pad;
Preparation fully_connected, batch_matmul, attention, conv, depthwise_conv, expanded_depthwise, max_pool;

/// `conv` chooses between them.
Preparation direct_conv, winograd_conv;
/// Each sees only what `prepare_quantized` gives it.
Preparation integer_product, integer_depthwise_conv, integer_max_pool, block_product;

inline Codes codes_of(const Tensor& x) { return {unpacked(x.dtype()), x.bytes().data()}; }

/// The node's fused activation, unless that is no clamp.
std::optional<Clamp> clamp_of(const Node& node, const Key<Activation>& activation = attr::activation);

}  // namespace circlet::fast
