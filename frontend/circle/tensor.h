#pragma once

#include "frontend/circle/file.h"

namespace circlet::circle_reader {

/// Describes a tensor as a value. As in ONE, one that `is_fed` (an input or a result) is never a constant.
Value read_tensor(CircleFile& file, const circle::SubGraph& graph, const circle::Tensor& tensor, bool is_fed);

/// The details of a tensor that is quantized in blocks, if its type can hold them. Otherwise null.
const circle::BlockwiseQuantization* modeled_blocks(CircleFile& file, const circle::SubGraph& graph,
                                                    const circle::Tensor& tensor);

}  // namespace circlet::circle_reader
