#pragma once

// x * 3 / 41 and x * (3 / 41) truncate alike unless x is a multiple of 41, and random inputs hardly ever are.

#include "compare/runners.h"

namespace circlet {

/// Tries many whole numbers made from A's own constants on the inputs that reach a discontinuity by exact arithmetic.
/// Returns the first sample on which that shows a mismatch. A must accept that `binding` of its dimensions.
std::optional<SampleResult> search_boundaries(ModelPair& pair, size_t binding, const CompareOptions& options);

}  // namespace circlet
