#pragma once

#include "compare/comparison_report.h"
#include "driver/options.h"
#include "frontend/model_source.h"

namespace circlet::driver {

struct ValueTestRequest {
  ModelSource reference;
  /// The model that must equal it. Without one, the reference must give the stored outputs.
  std::optional<ModelSource> candidate = {};
  ValueTestOptions options = {};
};

struct ValueTestResult {
  ComparisonReport report;
  /// Those that the options asked for, in the order in which each sample has them.
  std::vector<Score> scores = {};
};

/// What value-test does. If two models differ, it finds their first divergence. For --report it also measures the
/// error along the graph. Throws if a file cannot be read or a model cannot be run.
ValueTestResult value_test(const ValueTestRequest& request, const Host& host = {});

/// Writes the input that showed a mismatch into FOLDER/whole, and a.circle, b.circle and an input on which they differ
/// into the folder itself. Those are cut down to the first divergence if that is enough to show the mismatch.
void save_reproducer(const ComparisonReport& report, const std::string& folder, const Host& host = {});

}  // namespace circlet::driver
