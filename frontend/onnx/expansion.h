#pragma once

#include "frontend/onnx/proto/source.h"

namespace circlet::from_onnx {

// A few lines of functions that call each other can stand for any number of nodes.
inline constexpr int max_scope_depth = 64;
inline constexpr int64_t max_inlined_nodes = 1 << 18;

/// Rejects up front a call that would exceed `max_inlined_nodes`, which inlining would be slow to discover.
void require_bounded_expansion(const SourceModel& model);

}  // namespace circlet::from_onnx
