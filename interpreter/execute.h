#pragma once

// The way from operands to results that every kernel is run through.

#include <functional>

#include "interpreter/call.h"

namespace circlet {

using Kernel = std::function<Tensors(const Call&)>;

/// Runs `kernel` unless all results are empty, and brings what it computed to the result types.
Tensors execute(const Kernel& kernel, const Call& call);

/// The same, after inferring the result types from the operands themselves, which checks them.
Tensors infer_and_execute(const Kernel& kernel, Op op, std::span<const Tensor> operands, const Attributes& attributes,
                          MemoryPool* memory = nullptr);

}  // namespace circlet
