#pragma once

// Which input or output of one model stands for which of another.

#include "ir/graph.h"

namespace circlet {

/// For each input of `a` the position of the one of `b`: by name if both have the same names, else by position.
/// Throws if no tensors could suit both graphs.
Ints match_inputs(const Graph& a, const Graph& b);
/// Likewise for the outputs, of which both have equally many.
Ints match_outputs(const Graph& a, const Graph& b);

}  // namespace circlet
