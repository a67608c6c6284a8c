#pragma once

// The jobs of the driver together with the reports that their options ask for: what the tools and the API share.

#include "driver/compile.h"
#include "driver/value_test.h"

namespace circlet {

/// Compiles, and writes the page of --report. An error of --verify gains the whole comparison.
driver::CompileResult compile_and_report(const driver::CompileRequest& request, const Host& host);

/// Runs a value test, and writes the page of --report and the folder of --save. `show` gets the result first, since
/// the writing may fail.
void value_test_and_report(const driver::ValueTestRequest& request, const Host& host,
                           const std::function<void(const driver::ValueTestResult&)>& show);

}  // namespace circlet
