#pragma once

// Tensors of several shapes may share one buffer of a file.

#include "ir/types/constant.h"

namespace circlet {

/// The bytes of `stored` in other extents.
Constant view_of(const Constant& stored, const Ints& extents);
/// As `Constant::identity`, but also the same for a constant and its views.
std::string storage_of(const Constant& constant);

}  // namespace circlet
