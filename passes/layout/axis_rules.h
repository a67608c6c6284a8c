#pragma once

// How each family of operators runs in another layout.

#include <functional>
#include <optional>
#include <vector>

#include "ir/build/builder.h"

namespace circlet {

/// Where a layout reaches a node: at an operand, or at its results.
using LayoutSide = std::optional<size_t>;
inline constexpr LayoutSide result_side = std::nullopt;

/// A node as it would run in another layout.
struct Move {
  /// The layout in which it then reads each operand, at the rank of the broadcast. Empty for one that it reads as
  /// before, such as a list of axes.
  std::vector<Ints> operands;
  /// The layout of its results.
  Ints result;
  /// Builds it, from operands that are in those layouts already.
  std::function<std::vector<Expr>(std::vector<Expr>)> build;
};

/// The move that suits `perm` on that side, if the node has one.
std::optional<Move> move_for(const Node& node, LayoutSide side, const Ints& perm);

/// Whether the node reads its operands just as well with their last two axes swapped.
bool takes_adjoints(const Node& node);

}  // namespace circlet
