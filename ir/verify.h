#pragma once

#include "ir/model.h"

namespace circlet {

/// Whether a value of one type can stand where the other is declared: only a dynamic dimension may differ.
bool compatible(const Type& a, const Type& b);

/// Throws, naming the node, unless every value is defined, there is no cycle, and each node's results have
/// the types that its operands give.
void verify(const Graph& graph);
/// Also checks that each IF and WHILE fits the graphs that it calls, and that no graph calls itself.
void verify(const Model& model);

}  // namespace circlet
