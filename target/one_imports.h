#pragma once

// What ONE's compiler imports of that which the IR does not model.

#include "ir/graph.h"

namespace circlet {

/// For an opaque node.
bool is_imported_by_one(const Node& node);
bool is_imported_by_one(DType dtype);

}  // namespace circlet
