#pragma once

#include "compare/inputs/input_domains.h"

namespace circlet {

/// Shrinks the bounds of the integer inputs until they cause no more hazards than they must.
void avoid_hazards(std::vector<InputDomain>& domains, const Graph& graph, const DimBindings& dims);

}  // namespace circlet
