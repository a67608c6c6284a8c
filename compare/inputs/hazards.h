#pragma once

// A hazard is an operator that might get an index outside its table, a divisor of 0 or a negative integer exponent.

#include <optional>
#include <vector>

#include "compare/inputs/input_domains.h"

namespace circlet {

/// If that operand holds indices: the number of places that they may point at.
std::optional<int64_t> table_size(const Use& use, const DimBindings& dims);

/// Shrinks the bounds of the integer inputs until they cause no more hazards than they must.
void avoid_hazards(std::vector<InputDomain>& domains, const Graph& graph, const DimBindings& dims);

}  // namespace circlet
