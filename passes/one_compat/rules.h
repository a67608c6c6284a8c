#pragma once

// Rules that only ONE's flags ask for: whether they are a gain depends on the destination.

#include "passes/engine/rule.h"

namespace circlet {

/// TensorFlow's custom operators as builtins, and encoded constants as plain ones.
Rules resolving_rules();
/// One of `resolving_rules`.
Rule unroll_lstm();
/// Move a RESHAPE, a TRANSPOSE or a scale past its neighbour, so that another rule can take it.
Rules sinking_rules();
/// Replace operators with equivalent ones.
Rules substitution_rules();
/// What ONE's circle2circle does unless a flag forbids it: its interpreter refuses a TRANSPOSE_CONV with an activation.
Rules default_one_rules(const PipelineOptions& options);

/// Whether it is there, is not quantized, and has nothing that the IR leaves out.
bool is_ordinary(const Value* value, const Graph& graph);

}  // namespace circlet
