#pragma once

#include "interpreter/call.h"

namespace circlet::reference {

/// Runs the operator's kernel and then its fused activation.
Tensors run(const Call& call);

// A kernel ignores the fused activation, and may return its results in the wider type that it computed in.
#define CIRCLET_KERNEL(enumerator, kernel) Tensors kernel(const Call& call);
#include "interpreter/reference/kernels.def"  // NOLINT(readability-redundant-declaration)
#undef CIRCLET_KERNEL

}  // namespace circlet::reference
