#include "target/target.h"

#include <algorithm>

namespace circlet {

const Support* Target::row(Op op) const {
  const auto found = operators.find(op);
  return found == operators.end() ? nullptr : &found->second;
}

bool Target::takes(Op op, DType dtype) const { return row(op) && row(op)->types.has({dtype}); }

int64_t Target::max_rank_of(Op op) const { return row(op) ? std::min(max_rank, row(op)->max_rank) : max_rank; }

}  // namespace circlet
