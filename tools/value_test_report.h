#pragma once

#include <string>

#include "interpreter/compare/examination.h"

namespace circlet {

/// A table of the outputs, the `scores` that the comparison took, a line for each thing that needs explaining,
/// where the models part, and the outcome as the last line.
std::string value_test_report(const Examination& examination, const std::vector<Score>& scores = {});
/// That last line, after one that names the normalizations that could not be probed.
std::string value_test_outcome(const Examination& examination);
/// The whole report as one JSON object.
std::string value_test_json(const Examination& examination, const std::vector<Score>& scores = {});

}  // namespace circlet
