#pragma once

#include "passes/engine/rule.h"

namespace circlet {

/// Moves whole regions of nodes into the layout that transposes the fewest bytes, wherever that is a strict gain.
/// It leaves TRANSPOSEs for `reshape_rules`, `matmul_rules` and `merge_equal_transposes` to cancel.
/// It remembers its sweeps, so each stage needs a copy of its own.
GraphPass layout_assignment();

/// Two TRANSPOSEs of one value that differ only in axes of size 1 become one and a RESHAPE.
Rule merge_equal_transposes();

/// RESHAPE, TRANSPOSE, RESHAPE becomes DEPTH_TO_SPACE, SPACE_TO_DEPTH, or a permutation inside weights.
Rule recognize_shuffle();

/// For each TRANSPOSE of the model, a remark that names the operators which block its removal.
Remarks explain_transposes(const Model& model);

}  // namespace circlet
