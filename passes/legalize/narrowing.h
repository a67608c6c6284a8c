#pragma once

// What --io_type int32 does. docs/shapes-and-types.md says what it takes for granted.

#include "passes/engine/pass.h"

namespace circlet {

/// Makes each int64 input and output of the main graph int32, behind a CAST.
bool narrow_ports(Model& model, PassContext& context);

/// Computes in int32 where that is exact, or where only a sum could overflow. Notices name those sums, and what stays
/// int64. Throws Unsupported for a narrowed output that depends on a constant beyond int32.
bool narrow_arithmetic(Graph& graph, PassContext& context);

}  // namespace circlet
