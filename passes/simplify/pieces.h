#pragma once

#include <optional>

#include "passes/engine/rule.h"

namespace circlet {

/// source[..., begin:end, ...] along one axis.
struct Piece {
  const Value* source;
  int64_t begin, end;
};

/// `value` as a piece along `axis`, if a slice makes it that keeps the other axes whole.
std::optional<Piece> as_piece(const Value* value, int64_t axis);

/// Neighbours in a CONCATENATION that were neighbours in their source are cut out together.
Rule join_adjacent_slices();

}  // namespace circlet
