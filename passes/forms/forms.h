#pragma once

// Other forms of an operator, which may be cheaper on an NPU. None of the rules checks that: choice.h does.

#include "passes/engine/rule.h"

namespace circlet {

/// Makes channels of the pixels within the stride of a convolution that has few. It is exact for finite images, as
/// quantized ones are.
Rule merge_strided_pixels();
/// Does so along both axes, for a stride above `max_stride`. A convolution of patches becomes a matrix product.
Rule convolve_blocks(int64_t max_stride);

Rule mean_as_sum();
/// REDUCE_MAX along the last axis, of the MAXIMUM of its two halves. Those of an odd length share an element.
Rule reduce_larger_halves();
/// A FULLY_CONNECTED of more rows than one block of pixels, as a 1x1 CONV_2D. The rows become lines of half a block if
/// they fill those, and otherwise one line.
Rule convolve_rows(int64_t block);
/// What follows such a convolution goes before its RESHAPE, across which an NPU fuses nothing.
Rule stay_an_image();
/// A convolution reads each pixel several times, so a MUL by 1 first brings an image of 8 bits into the fast memory.
Rule copy_input_image();

/// Is told of each operator that a tile has a copy of.
using CopyObserver = std::function<void(const Node& original, const Node& copy)>;

/// These compute a chain of operators in tiles, so that no tensor inside it has more than `max_bytes`. The first joins
/// its tiles, and reads all weights for each. The second sums them, and so is for floats that are to have 16 bits.
Rule tile_rows(int64_t max_bytes);
Rule tile_hidden_units(int64_t max_bytes, const CopyObserver& on_copy);

}  // namespace circlet
