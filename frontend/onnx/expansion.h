#pragma once

#include "frontend/onnx/proto/source.h"

namespace circlet::from_onnx {

// A few lines of functions that call each other can stand for any number of nodes.
inline constexpr int deepest_scope = 64;
inline constexpr int64_t max_inlined_nodes = 1 << 18;

/// Refuses at once a call that inlining would take long to give up on.
void require_bounded_expansion(const SourceModel& model);

}  // namespace circlet::from_onnx
