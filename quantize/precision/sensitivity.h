#pragma once

// Measures what integers cost in one part of a float model, by rounding there and nowhere else.

#include "data/data_sets.h"
#include "quantize/calibration/ranges.h"

namespace circlet::quantizer {

using Part = std::vector<const Node*>;

/// For each part, the noise that it adds to the outputs' worst parts over their signal if it computes in `dtype`. The
/// noise of several parts adds up.
std::vector<double> noises_of(const std::vector<Part>& parts, const Model& model, const Ranges& ranges, DType dtype,
                              const std::vector<DataSet>& samples, const Recipe& recipe, const Host& host = {});

}  // namespace circlet::quantizer
