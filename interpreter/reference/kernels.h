#pragma once

#include "interpreter/kernel_call.h"

namespace circlet::reference {

/// Runs the operator's kernel.
Tensors run(const KernelCall& call);

#define CIRCLET_KERNEL(enumerator, kernel) Tensors kernel(const KernelCall& call);
#include "interpreter/reference/kernels.def"  // NOLINT(readability-redundant-declaration)
#undef CIRCLET_KERNEL

}  // namespace circlet::reference
