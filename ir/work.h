#pragma once

#include "ir/op.h"

namespace circlet {

/// Roughly how many elements an operator touches to make `results`. An unknown size counts as a nominal one.
double nominal_work(const Application& application, const std::vector<Type>& results);

}  // namespace circlet
