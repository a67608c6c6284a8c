#pragma once

// A mask of -1e9 or an outlier must not widen the tolerance of the ordinary elements beside it.

#include <vector>

#include "compare/metrics/metrics.h"

namespace circlet {

/// How far each element may lie from an expected tensor: the tolerance, on a scale that larger elements do not distort.
class ErrorBound {
 public:
  /// The bound is 0 unless `expected` holds floats. `slack` is added to it.
  ErrorBound(Tensor expected, const Tolerance& tolerance, double slack = 0);

  /// The bound for an element of the expected tensor.
  double at(double element) const;

  struct Worst {
    double error, allowed;
  };
  /// The element of `actual` with the largest error for its bound. Unless they are floats, the count of unequal ones.
  Worst worst(const Tensor& actual) const;
  /// As `distance`, with each error rescaled from the bound of its element to `allowed`.
  /// Infinite if the extents of the two differ, as they may where values decide a shape.
  double distance_at(double allowed, const Tensor& a, const Tensor& b) const;

 private:
  Worst worst(const Tensor& a, const Tensor& b) const;

  Tensor expected_;
  /// By the binary exponent of an element, from 0 up. The last serves all further ones.
  std::vector<double> by_octave_;
};

}  // namespace circlet
