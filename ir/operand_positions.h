#pragma once

// Circle does not put the same operand of every operator in the same place.

#include "ir/op.h"

namespace circlet {

/// Where the data enters, which for most operators is first.
constexpr size_t input_operand(Op op) {
  if (op == Op::Split) return 1;
  return op == Op::TransposeConv ? 2 : 0;
}

/// For FULLY_CONNECTED and the convolutions. Their weights always come second.
constexpr size_t bias_operand(Op layer) { return layer == Op::TransposeConv ? 3 : 2; }

}  // namespace circlet
