#pragma once

#include <gtest/gtest.h>

#include <string>

#include "driver/opt.h"
#include "passes/pipelines.h"

namespace circlet {

/// From flags as they are typed: "--O1 --target npu".
driver::OptOptions opt_options_from(const std::string& flags);
inline PipelineOptions options_from(const std::string& flags) { return opt_options_from(flags).pipeline; }

/// Runs both in float64, on seeded inputs of ordinary and of tiny spread. A dynamic dimension is 3.
testing::AssertionResult same_values(const Model& before, const Model& rewritten);

inline Remarks run_stage(const Stage& stage, Model& model, const PassObserver& observer = {}) {
  PassContext context;
  run_phase({"test", {stage}}, model, context, observer);
  return context.remarks;
}

int64_t count_of(const Model& model, Op op);

}  // namespace circlet
