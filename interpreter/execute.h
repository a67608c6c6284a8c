#pragma once

// The way from operands to results that every kernel is run through.

#include <functional>

#include "interpreter/call.h"

namespace circlet {

/// A kernel ignores the fused activation, and may return its results in the wider type that it computed in.
using Kernel = std::function<Tensors(const Call&)>;

/// Runs `kernel` unless all results are empty, brings what it computed to the result types, and activates it.
Tensors execute(const Kernel& kernel, const Call& call);

/// The same, after inferring the result types from the operands themselves, which checks them.
/// The declared inputs stand in for operands that are not at hand.
Tensors infer_and_execute(const Kernel& kernel, const Application& declared, std::span<const Tensor> operands,
                          MemoryPool* memory = nullptr);

}  // namespace circlet
