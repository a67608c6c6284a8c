#pragma once

#include "driver/compile.h"
#include "driver/value_test.h"
#include "report/html/html.h"

namespace circlet {

/// The report of onnx2circle or circle2circle.
Html compile_page(const driver::CompileRequest& request, const driver::CompileResult& result);

/// The page of value-test. It has a plot if the report has a profile.
Html value_test_page(const driver::ValueTestRequest& request, const ComparisonReport& report);
/// The report of a run that ended in an error.
Html value_test_page(const driver::ValueTestRequest& request, const Error& error);

}  // namespace circlet
