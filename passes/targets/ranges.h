#pragma once

// Bounds on integers that hold for every input, so that they can be computed in another type.

#include <optional>

#include "ir/graph.h"
#include "ir/interval.h"

namespace circlet {

/// The run of whole numbers around 0 that `dtype` holds without a gap.
Interval whole_numbers_of(DType dtype);

/// Empty unless all elements are known to be whole numbers. It looks at a bounded number of producers.
std::optional<Interval> range_of(const Value& value);

}  // namespace circlet
