#pragma once

#include "driver/value_test.h"
#include "report/html/html.h"

namespace circlet {

/// The page of value-test. It has a plot if the report has a profile.
Html value_test_page(const driver::ValueTestRequest& request, const ComparisonReport& report);
/// The report of a run that ended in an error.
Html value_test_page(const driver::ValueTestRequest& request, const Error& error);

}  // namespace circlet
