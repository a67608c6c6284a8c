#pragma once

#include "passes/engine/rule.h"

namespace circlet {

/// The rules that rewrite what `target` does not take, as far as that can be done exactly. `require_legal` names
/// what is left. Unless it `optimizes`, a node that the target takes stays as it is.
Rules legalization_rules(const Target& target, bool optimizes);

/// The same for the nodes that the target leaves to its `cpu_runtime`, by what that takes.
Rules cpu_rules(const Target& target);

/// The decompositions of what the quantizer has left in float, although the target has it only in integers.
Rules float_remainder_rules(const Target& target);

/// The rules that rewrite what one of the target's tools lacks, where that is exact and cheap. They expect a legal
/// graph, since they hide the ranges of integers that legalization needs.
Rules fallback_rules(const Target& target, const PipelineOptions& options);
/// Those for the tools of quantized models that need no new range. They run after the quantizer, and change no code.
Rules quantized_fallback_rules(const Target& target, const PipelineOptions& options);

/// The rules that reshape a node with a dimension above the target's limit, and those that cut it into tiles. They
/// expect a graph that is otherwise legal.
Rules factoring_rules(const Target& target);
Rules tiling_rules(const Target& target);

}  // namespace circlet
