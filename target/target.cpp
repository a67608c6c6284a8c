#include "target/target.h"

#include <algorithm>

namespace circlet {

const Support* Target::row(Op op) const {
  const auto found = std::ranges::find_if(rows, [&](const Support& s) { return std::ranges::count(s.ops, op) > 0; });
  return found == rows.end() ? nullptr : &*found;
}

bool Target::takes(Op op, DType dtype) const { return row(op) && row(op)->types.has({dtype}); }

int64_t Target::max_rank_of(Op op) const { return row(op) ? std::min(max_rank, row(op)->max_rank) : max_rank; }

}  // namespace circlet
