#include "ir/ops/slicing.h"

#include <limits>

#include "ir/ops/infer/infer.h"

namespace circlet {
namespace {

/// Counts a negative bound from the end, and clamps it.
Dim resolve_bound(const Dim& bound, const Dim& size, const Dim& lowest, const Dim& highest) {
  constexpr int64_t far = std::numeric_limits<int32_t>::max();  // No Circle axis is longer.
  if (bound.is_static() && bound.value() >= far) return highest;
  if (bound.is_static() && bound.value() <= -far) return lowest;
  if (bound.is_non_negative()) return min(bound, highest);
  return bound.is_static() ? max(bound + size, lowest) : lowest + Dim::unknown();
}

std::vector<AxisRange> plain_ranges(const infer::Operands& x) {
  const Shape& shape = x.shape(0);
  const Shape begins = x.dims(1), sizes = x.dims(2);
  require(begins.size() == shape.size() && sizes.size() == shape.size(), "it needs one begin and size an axis");
  std::vector<AxisRange> ranges;
  for (int64_t axis = 0; axis < shape.rank(); ++axis) {
    const Dim count = sizes[axis] == -1 ? shape[axis] - begins[axis] : sizes[axis];
    for (const Dim& length : {begins[axis], count, shape[axis] - begins[axis] - count}) {
      require(!length.is_static() || length.value() >= 0, "the slice {}, {} lies outside {}", begins, sizes, shape);
    }
    ranges.push_back({begins[axis], count});
  }
  return ranges;
}

std::vector<AxisRange> strided_ranges(const infer::Operands& x) {
  require<Unsupported>(x[attr::ellipsis_mask] == 0 && x[attr::new_axis_mask] == 0 && !x[attr::offset],
                       "an ellipsis, a new axis or an offset is not supported");
  const Shape& shape = x.shape(0);
  const Shape begins = x.bounds(1), ends = x.bounds(2);
  const Ints steps = x.ints(3);
  require(begins.size() == steps.size() && ends.size() == steps.size() && steps.size() <= shape.size(),
          "begin, end and strides do not fit {}", shape);
  std::vector<AxisRange> ranges;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto masked = [&](const Key<int64_t>& mask) { return (x[mask] >> axis & 1) != 0; };
    if (axis >= steps.size()) {
      ranges.push_back({0, shape[axis]});
      continue;
    }
    const auto begin = masked(attr::begin_mask) ? std::nullopt : std::optional(begins[axis]);
    const auto end = masked(attr::end_mask) ? std::nullopt : std::optional(ends[axis]);
    if (masked(attr::shrink_axis_mask)) {
      const Dim at = begin.value_or(0);
      if (at.is_static() && shape[axis].is_static()) resolve_axis(at.value(), shape[axis].value());
      ranges.push_back({resolve_bound(at, shape[axis], 0, shape[axis]), 1, 1, true});
    } else {
      ranges.push_back(python_range(shape[axis], begin, end, steps[axis]));
    }
  }
  return ranges;
}

}  // namespace

AxisRange python_range(const Dim& size, const std::optional<Dim>& begin, const std::optional<Dim>& end, int64_t step) {
  require(step != 0, "a step is zero");
  step = std::clamp(step, -element_limit, element_limit);
  const bool forward = step > 0;
  const Dim lowest = forward ? 0 : -1;
  const Dim highest = size + lowest;
  const Dim first = begin ? resolve_bound(*begin, size, lowest, highest) : (forward ? lowest : highest);
  const Dim last = end ? resolve_bound(*end, size, lowest, highest) : (forward ? highest : lowest);
  return {first, ceil_div(max(forward ? last - first : first - last, 0), std::abs(step)), step};
}

std::vector<AxisRange> slice_ranges(const OpView& slice) {
  return slice.op == Op::Slice ? plain_ranges(slice) : strided_ranges(slice);
}

}  // namespace circlet
