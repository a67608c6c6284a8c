#pragma once

// The results of the driver, each as one JSON object. Their keys are public, and the manual lists them.

#include "compare/comparison_report.h"
#include "driver/inspect.h"

namespace circlet {

std::string value_test_json(const ComparisonReport& report, const std::vector<Score>& scores = {});
std::string inspection_json(const driver::Inspection& inspection);
std::string check_json(const std::string& target, const std::vector<std::string>& blockers);

}  // namespace circlet
