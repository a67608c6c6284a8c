#pragma once

// Masks, rotary angles, ALiBi and relative buckets depend on where the tokens stand, and not on which they are. That is
// arithmetic on indices, which an NPU lacks and which no quantization suits, so it is done ahead of time.

#include <set>

#include "passes/engine/pass.h"

namespace circlet {

/// The given inputs, and the results that follow from them, from constants and from shapes alone.
std::set<const Value*> positional_values(const Graph& graph, const std::vector<std::string>& inputs);

/// Of those, the results that the rest of the graph reads.
std::vector<const Value*> positional_results(const Graph& graph, const std::set<const Value*>& positional);

/// In each step of a decoder, looks up by `position` what depends only on that. For floats, integers and booleans are
/// still computed.
bool tabulate_positions(Model& model, PassContext& context);

/// Writes the masks of each step as one MUL and one ADD, which is right where no product overflows, as in integers.
bool mask_by_arithmetic(Model& model, PassContext& context);

}  // namespace circlet
