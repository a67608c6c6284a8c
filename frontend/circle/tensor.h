#pragma once

#include "frontend/circle/file.h"

namespace circlet::circle_reader {

/// Describes a tensor as a value. As in ONE, one that `is_fed` (an input or a result) is never a constant.
Value read_tensor(CircleFile& file, const circle::Tensor& tensor, bool is_fed);

}  // namespace circlet::circle_reader
