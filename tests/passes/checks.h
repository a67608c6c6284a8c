#pragma once

#include <gtest/gtest.h>

#include <string>

#include "passes/optimize.h"

namespace circlet {

/// From flags as they are typed: "--O1 --target npu".
Options options_from(const std::string& flags);

/// Runs both in float64, on seeded inputs of ordinary and of tiny spread. An unknown size is 3.
testing::AssertionResult same_values(const Model& before, const Model& rewritten);

int64_t count_of(const Model& model, Op op);

}  // namespace circlet
