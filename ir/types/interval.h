#pragma once

#include <algorithm>
#include <cmath>

namespace circlet {

struct Interval {
  double low = -INFINITY;
  double high = INFINITY;

  bool contains(double value) const { return low <= value && value <= high; }
  bool holds(const Interval& other) const { return low <= other.low && other.high <= high; }
  double width() const { return high - low; }
  double magnitude() const { return std::max(-low, high); }
};

inline Interval operator*(const Interval& range, double positive) {
  return {range.low * positive, range.high * positive};
}

inline Interval hull(const Interval& a, const Interval& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}

inline Interval clamped(const Interval& range, const Interval& bounds) {
  return {std::clamp(range.low, bounds.low, bounds.high), std::clamp(range.high, bounds.low, bounds.high)};
}

}  // namespace circlet
