#pragma once

// Weights of 4, 8 or 16 bits stay as small as the target allows.

#include "passes/engine/rule.h"

namespace circlet {

/// Gives weights that are stored in few bits a form that the target reads.
Rules stored_weight_rules(const Target& target);
/// What those leave of weights in blocks, in a form with a scale for each row, or else as floats.
Rule dequantize_blocks();
/// Stores in float16 the weights that it holds exactly.
bool store_half_weights(Graph& graph, PassContext& context);

}  // namespace circlet
