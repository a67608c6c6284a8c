#pragma once

// A rewrite may store a tensor in another way without changing what it means.

#include <cstdint>

#include "compare/metrics/metrics.h"
#include "ir/build/builder.h"

namespace circlet {

enum class MatchKind : uint8_t {
  Equal,
  /// Equal but for a scale and a shift of each channel.
  Rescaled,
  Unlike,
};

/// How a tensor of model B is read as one of model A: it is A's, transposed, reshaped, and with its last axis permuted.
struct LayoutMapping {
  MatchKind kind = MatchKind::Unlike;
  Ints extents_a = {};
  Ints extents_b = {};
  /// Of A's axes that are longer than 1. Empty if they stay.
  Ints perm = {};
  /// For each channel of B, the one of A. Empty if they stay.
  Ints channels = {};
  /// Whether these elements fit another reading too, so that others might not fit this one.
  bool is_ambiguous = false;
  /// The worst error of an element under it, over the range of A's.
  double error = 0;

  bool translates() const { return kind == MatchKind::Equal && !is_ambiguous; }
  Expr to_b(Expr a) const;
  Expr to_a(Expr b) const;
};

/// The reading under which two tensors of one size agree. If there is none, the transposition that comes nearest.
LayoutMapping find_layout_mapping(const Tensor& a, const Tensor& b, const Tolerance& tolerance);

}  // namespace circlet
