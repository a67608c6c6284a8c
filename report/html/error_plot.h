#pragma once

#include "compare/matching/error_profile.h"
#include "report/html/html.h"

namespace circlet {

/// The error of each tensor on a logarithmic scale, in the order in which the first model computes them.
/// A line marks `tolerance`, and another the tensor named `divergence` if there is one.
Html error_plot(const ErrorProfile& profile, double tolerance, const std::string& divergence);

}  // namespace circlet
