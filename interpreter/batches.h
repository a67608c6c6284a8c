#pragma once

// What the kernels of BATCH_MATMUL share.

#include "interpreter/kernel_call.h"

namespace circlet {

/// The extents before the last two.
Ints batch_extents(const Ints& extents);

/// Where the matrices of one product stand in their batches.
struct Factors {
  int64_t lhs, rhs, result;
};

/// Each product of a BATCH_MATMUL, after broadcasting. `rhs` is the extents of its second operand.
std::vector<Factors> factors_of(const KernelCall& call, const Ints& rhs);

Tensor transposed_if(bool wanted, const KernelCall& call, const Tensor& matrices);

}  // namespace circlet
