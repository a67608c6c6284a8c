#pragma once

#include "frontend/circle/file.h"

namespace circlet::circle_reader {

/// Describes a tensor as a value. As in ONE, one that `is_fed` (an input or a result) is never a constant.
Value read_tensor(CircleFile& file, const circle::Tensor& tensor, bool is_fed);

/// False if only opaque nodes may touch it. The name of its `foreign` then says why.
inline bool is_modelled(const Value& value) { return !value.foreign || value.foreign->name.empty(); }

}  // namespace circlet::circle_reader
