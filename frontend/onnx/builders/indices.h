#pragma once

// Gathering and combining elements by their positions.

#include <functional>
#include <vector>

#include "ir/build/op_builders.h"

namespace circlet::from_onnx {

/// The number of a slice of x, counted row-major, from its coordinates along the leading axes. These broadcast.
Expr flat_index(Expr x, const std::vector<Expr>& coordinates);
/// x with its first `count` axes merged, to be indexed by `flat_index`.
Expr flatten_leading(Expr x, int64_t count);
/// The slices of x at those coordinates.
Expr gather_at(Expr x, const std::vector<Expr>& coordinates);
/// ONNX's GatherElements. The indices must not be negative.
Expr gather_elements(Expr x, Expr indices, int64_t axis);

/// The `k` (as in dims.h) largest along the last axis, and their int32 positions. Equal ones keep their order.
std::pair<Expr, Expr> top_k(Expr x, Expr k);

/// The int32 positions that sort a vector, the least element first. Equal ones keep their order.
Expr sorting_order(Expr x);
/// Where a tensor, read as a vector, is not zero.
Expr nonzero_places(Expr x);

/// Combines the totals of two neighbouring runs, whose ends lie `distance` apart.
using Combine = std::function<Expr(Expr earlier, Expr later, int64_t distance)>;
/// The running totals of an associative operation along a static dimension n, in log2(n) rounds.
Expr running_totals(Expr x, int64_t axis, const Combine& combine);

}  // namespace circlet::from_onnx
