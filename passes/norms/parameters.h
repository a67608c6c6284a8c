#pragma once

#include "ir/build/op_builders.h"

namespace circlet {

/// Builds d / sqrt(mean(d * d) + epsilon) from primitives.
using Standardize = std::function<Expr(Expr d, const Normalization& norm)>;

/// A NORM node, taken apart.
struct NormParts {
  NormParts(const Node& node, Builder& builder);
  Expr build() const { return normalize(x, norm, scale, shift); }

  Expr x;
  Normalization norm;
  Expr scale;
  Expr shift;
  /// Whether primitives divide by the root. The product with its inverse is faster, but 50 * (1 / 50) may be below 1.
  bool rounds_once = false;
  /// If it is set, it takes the place of the usual primitives.
  Standardize standardize = {};
};

/// The axes along which a scale or shift is not constant, when it broadcasts against a tensor of that rank.
Ints varying_axes(const Shape& parameter, int64_t rank);
bool varies_only_along(const Shape& parameter, const Ints& axes, int64_t rank);

}  // namespace circlet
