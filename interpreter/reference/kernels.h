#pragma once

#include "interpreter/call.h"

namespace circlet::reference {

/// Runs the operator's kernel.
Tensors run(const Call& call);

#define CIRCLET_KERNEL(enumerator, kernel) Tensors kernel(const Call& call);
#include "interpreter/reference/kernels.def"  // NOLINT(readability-redundant-declaration)
#undef CIRCLET_KERNEL

}  // namespace circlet::reference
