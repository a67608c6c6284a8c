#pragma once

// Means, deviations and variances, however they are decomposed.

#include <optional>
#include <string>

#include "ir/ops/normalization.h"
#include "passes/engine/algebra.h"

namespace circlet {

/// coefficient * (x - mean(x, axes)).
struct Deviation {
  double coefficient;
  const Value* x;
  Ints axes;
};

std::optional<Deviation> as_deviation(const Value* value);
/// The c for which `factor` is c * mean(x, axes), lined up with x.
std::optional<double> as_mean_of(const Factor& factor, const Value* x, const Ints& axes);

/// coefficient / (the divisor of `norm` on x).
struct Normalizer {
  double coefficient = 1;
  const Value* x = nullptr;
  Normalization norm = {};
  /// Why it only looks like one. Empty if it is one.
  std::string flaw = {};
};

std::optional<Normalizer> as_normalizer(const Factor& factor);

}  // namespace circlet
