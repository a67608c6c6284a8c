#pragma once

#include <optional>

#include "interpreter/execute.h"
#include "interpreter/fast/thread_pool.h"
#include "ir/graph.h"

namespace circlet::fast {

/// A kernel that was made for one node.
struct Prepared {
  Kernel run;
  /// The constant operands that it keeps in a layout of its own, and is not given again.
  Ints packed = {};
};

/// Nothing if there is no fast kernel for the node or if it declines, and then the reference kernel runs.
std::optional<Prepared> prepare(const Node& node, ThreadPool& threads);

// Each sees only nodes that are float32 throughout. Sizes may be unknown until the run.
using Preparation = std::optional<Prepared>(const Node& node, ThreadPool& threads);
Preparation normalize, fully_connected, batch_matmul, conv;

}  // namespace circlet::fast
