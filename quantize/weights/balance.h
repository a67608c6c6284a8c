#pragma once

#include "quantize/weights/weights_only.h"

namespace circlet::quantizer {

/// Divides each input channel of a FULLY_CONNECTED by a factor, and multiplies its column of the weights by the same,
/// where that lessens the noise of rounding them to blocks of 4 bits. The graphs go on sharing their weights, and
/// `moments` follows the change.
void balance_layers(const std::vector<Graph*>& graphs, WeightMoments& moments, const Recipe& recipe);

}  // namespace circlet::quantizer
