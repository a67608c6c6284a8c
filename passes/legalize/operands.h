#pragma once

#include <functional>
#include <vector>

#include "ir/build/op_builders.h"
#include "passes/engine/pattern.h"

namespace circlet {

/// The first data operand of the matched node.
Expr data_of(const Match& m);

/// The matched operator on other operands. Its results keep their quantization.
std::vector<Expr> reapplied(const Match& m, const std::vector<Expr>& operands, const Attributes& attributes);
inline std::vector<Expr> reapplied(const Match& m, const std::vector<Expr>& operands) {
  return reapplied(m, operands, m.root().attributes);
}
/// `node` with `convert` applied to each data operand.
std::vector<Expr> on_converted(const Match& m, const Node& node, const std::function<Expr(Expr)>& convert);
/// `y` in the shape of the matched result.
Expr as_result(const Match& m, Expr y);

/// The axes that the second operand of the matched node names.
Ints axes_of(const Match& m);
/// A 1x1 CONV_2D with the activation of the matched node. `weights` holds a row for each channel of the result.
Expr pointwise_conv(const Match& m, Expr image, Expr weights, Expr bias = {});

/// x as [outer, x.dim(axis), inner].
Expr around(Expr x, int64_t axis);
/// A dynamic dimension is read from `like`.
Expr filled(const Shape& shape, Expr value, Expr like);
/// 0, 1, ..., count - 1. A dynamic dimension is read from `like`.
Expr counting(const Dim& count, Expr like);

/// `shape` with the axes that the indices of GATHER_ND or SCATTER_ND address as one, and the others as a second.
Shape table_shape(const Shape& shape, Expr indices);
/// Those indices as a vector of rows of that table.
Expr flat_positions(const Match& m, Expr indices, const Shape& shape);

}  // namespace circlet
