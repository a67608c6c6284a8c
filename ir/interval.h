#pragma once

#include <algorithm>
#include <cmath>

namespace circlet {

/// Bounds on all the elements of a tensor.
struct Interval {
  double low = -INFINITY;
  double high = INFINITY;

  bool contains(double value) const { return low <= value && value <= high; }
  bool holds(const Interval& other) const { return low <= other.low && other.high <= high; }
};

inline Interval hull(const Interval& a, const Interval& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}
inline Interval negated(const Interval& a) { return {-a.high, -a.low}; }

}  // namespace circlet
