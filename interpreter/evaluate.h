#pragma once

// All that the frontend and the passes know of the interpreter.

#include <span>
#include <vector>

#include "ir/ops/op.h"
#include "ir/types/tensor.h"

namespace circlet {

/// Runs one operator with its reference kernel. An operand that is left out is an empty Tensor.
std::vector<Tensor> evaluate(Op op, std::span<const Tensor> inputs, const Attributes& attributes);

}  // namespace circlet
