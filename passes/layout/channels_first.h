#pragma once

// The forms that operators have in ONNX (see ir/ops/pinned.h). A model that has them can only be written.

#include "passes/engine/rule.h"

namespace circlet {

/// Pins each operator on images between a TRANSPOSE to channels-first and one back, which layout assignment then
/// cancels, and each BATCH_MATMUL behind the TRANSPOSEs that its adjoints stand for. FULLY_CONNECTED gets a matrix,
/// and LayerNorm a single axis.
Rules channels_first_rules();

/// A layer that reads a flattened image gets its weights in the order of a channels-first one.
Rule flatten_channels_first();

/// A SOFTMAX beside a TRANSPOSE moves to the other side of it, and is pinned to the axis that it has there.
Rules softmax_axis_rules();

}  // namespace circlet
