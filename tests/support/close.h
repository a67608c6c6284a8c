#pragma once

#include <gtest/gtest.h>

#include <cmath>

#include "ir/types/tensor.h"

namespace circlet {

/// Floats may differ by `tolerance` times one more than their size, and by type. Anything else must be identical.
inline testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected, double tolerance) {
  const bool floats = is_float(actual.dtype()) && is_float(expected.dtype());
  if (actual.extents() != expected.extents() || (!floats && actual.dtype() != expected.dtype())) {
    return testing::AssertionFailure() << fmt::format("{} instead of {}", actual.type(), expected.type());
  }
  if (!floats) return testing::AssertionResult(identical(actual, expected)) << to_string(actual.to_ints());
  const std::vector<double> got = actual.to_doubles(), wanted = expected.to_doubles();
  for (size_t i = 0; i < got.size(); ++i) {
    const double a = got[i], b = wanted[i];
    if (a == b || (std::isnan(a) && std::isnan(b)) || std::abs(a - b) / (1 + std::abs(b)) <= tolerance) continue;
    return testing::AssertionFailure() << fmt::format("element {} is {} instead of {}", i, a, b);
  }
  return testing::AssertionSuccess();
}

}  // namespace circlet
