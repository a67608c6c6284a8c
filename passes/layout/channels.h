#pragma once

// Passes that permute channels inside weights (see stream.h), at no cost at run time.

#include "passes/engine/pass.h"

namespace circlet {

/// Folds each GATHER that only permutes channels into the weights before it, or else into those after it.
bool fold_channel_gathers(Graph& graph, PassContext& context);

/// Makes each channels-last GroupNorm an INSTANCE_NORM with no TRANSPOSE, by storing channel g * (C / G) + j at
/// j * G + g. One whose stream cannot be permuted is left as it is, with a remark.
bool interleave_group_norms(Graph& graph, PassContext& context);

}  // namespace circlet
