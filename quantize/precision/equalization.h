#pragma once

#include "quantize/calibration/ranges.h"

namespace circlet::quantizer {

/// Where a few channels set the range of a layer's input or result, scales them down by a MUL and up again in the
/// weights, as SmoothQuant does. The graph computes the same, and `statistics` learns the ranges that change.
/// Returns whether it found any such layer.
bool equalize_channels(Graph& graph, const Ranges& ranges, Statistics& statistics, const Recipe& recipe);

}  // namespace circlet::quantizer
