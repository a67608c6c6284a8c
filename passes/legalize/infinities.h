#pragma once

#include "passes/engine/pass.h"

namespace circlet {

/// Runtimes clamp the results of the target's `saturating_ops` to the largest float. Where an infinity can arise and
/// the graph can tell the difference, a SELECT_V2 puts it back. That changes no value on a runtime that does not clamp.
bool restore_infinities(Graph& graph, PassContext& context);

}  // namespace circlet
