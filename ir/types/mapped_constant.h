#pragma once

#include "ir/types/constant.h"
#include "support/mapped_file.h"

namespace circlet {

/// A constant whose data is `part` of `file`, which it keeps mapped. Throws unless the length fits the shape.
Constant mapped_constant(const MappedFile& file, DType dtype, Ints extents, std::span<const std::byte> part);

}  // namespace circlet
