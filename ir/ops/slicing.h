#pragma once

#include <vector>

#include "ir/ops/op.h"

namespace circlet {

/// The indices begin, begin + step, ... that a slice takes from one axis.
struct AxisRange {
  Dim begin;
  Dim count;
  int64_t step = 1;
  /// The axis is left out of the result.
  bool dropped = false;
};

/// Python's `[begin:end:step]` on an axis of dimension `size`. A bound that is left out means the whole way.
AxisRange python_range(const Dim& size, const std::optional<Dim>& begin, const std::optional<Dim>& end, int64_t step);

/// What a SLICE or STRIDED_SLICE takes from each axis of its input.
std::vector<AxisRange> slice_ranges(const OpView& slice);

}  // namespace circlet
