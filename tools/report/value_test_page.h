#pragma once

#include "tools/report/html.h"
#include "tools/value_test.h"

namespace circlet {

/// The report of value-test. It has a plot if the examination has a profile.
Html value_test_page(const ValueTestFiles& files, const CompareOptions& options, const Examination& examination);
/// The report of a run that ended in an error.
Html value_test_page(const ValueTestFiles& files, const Error& error);

}  // namespace circlet
