#pragma once

// Which of the operators and types that the IR does not model ONE's compiler imports.

#include "ir/graph.h"

namespace circlet {

/// For an opaque node.
bool is_imported_by_one(const Node& node);
bool is_imported_by_one(DType dtype);

}  // namespace circlet
