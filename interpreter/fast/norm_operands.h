#pragma once

#include "interpreter/fast/thread_pool.h"
#include "interpreter/kernel_call.h"
#include "ir/ops/normalization.h"

namespace circlet::fast {

/// The operands of a normalization on axes that are simple to walk: groups have one of their own, and none has size 1.
class NormOperands {
 public:
  NormOperands(const KernelCall& call, const Normalization& norm);

  /// The scale (0) or shift (1), repeated until it has these extents.
  TypedTensor<float> parameter(size_t index, const Ints& wanted) const;

  const KernelCall& call;
  const Normalization& norm;
  Ints extents;
  /// For each axis, whether the statistics run over it.
  std::vector<bool> normalized;
  /// The extents that hold both the scale and the shift.
  Ints varying;

 private:
  std::array<Ints, 2> own_extents_;
};

/// Computes y for any x of the planned extents.
using PlannedNorm = std::function<void(const float* x, float* y)>;

/// Each gives no function if the axes do not suit it.
using NormPlanner = PlannedNorm(const NormOperands& operands, ThreadPool& threads);
NormPlanner plan_rows, plan_columns;

}  // namespace circlet::fast
