#pragma once

// What ONE's compiler imports of that which the IR does not model.

#include "ir/graph.h"

namespace circlet {

/// Whether it is a CUSTOM operator that has no row.
bool is_foreign_custom(const Node& node);

/// For an opaque node.
bool is_imported_by_one(const Node& node);
bool is_imported_by_one(DType dtype);

}  // namespace circlet
