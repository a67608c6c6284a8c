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

/// How a tensor of the candidate B maps to one of the reference A: a transpose, a reshape and a channel shuffle.
struct LayoutMapping {
  MatchKind kind = MatchKind::Unlike;
  Ints extents_a = {};
  Ints extents_b = {};
  /// The permutation of A's axes that are longer than 1. Empty for the identity.
  Ints perm = {};
  /// For each channel of B, the channel of A. Channels are the last axis. Empty for the identity.
  Ints channels = {};
  /// Whether these elements fit another mapping too, so that others might not fit this one.
  bool is_ambiguous = false;
  /// The worst error of an element under it, over the range of A's.
  double error = 0;

  bool translates() const { return kind == MatchKind::Equal && !is_ambiguous; }
  Expr to_b(Expr a) const;
  Expr to_a(Expr b) const;
};

/// The mapping under which two tensors of one size agree. If there is none, the transposition that comes nearest.
LayoutMapping find_layout_mapping(const Tensor& a, const Tensor& b, const Tolerance& tolerance);

}  // namespace circlet
