#pragma once

#include "interpreter/compare/error_profile.h"
#include "tools/report/html.h"

namespace circlet {

/// The error of each tensor on a logarithmic scale, in the order in which the first model computes them.
/// A line marks `tolerance`, and another the tensor named `parting` if there is one.
Html error_plot(const ErrorProfile& profile, double tolerance, const std::string& parting);

}  // namespace circlet
