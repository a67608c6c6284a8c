#pragma once

// The way from operands to results that every kernel is run through.

#include <functional>

#include "interpreter/kernel_call.h"

namespace circlet {

/// A kernel ignores the fused activation, and may return its results in the wider type that it computed in.
using Kernel = std::function<Tensors(const KernelCall&)>;

/// Runs `kernel` unless all results are empty, brings what it computed to the result types, and activates it.
Tensors execute(const Kernel& kernel, const KernelCall& call);

/// The same, after inferring the result types from the operands themselves, which checks them.
/// The declared inputs stand in for operands that are not at hand.
Tensors infer_and_execute(const Kernel& kernel, const OpView& declared, std::span<const Tensor> operands,
                          MemoryPool* memory = nullptr);

}  // namespace circlet
