#pragma once

// The results of the driver, as the tools print them.

#include "driver/compile.h"
#include "driver/inspect.h"
#include "driver/run.h"

namespace circlet {

/// The remarks of --explain if it was given, a table of what changed, and notes on what a runtime will lack.
std::string compile_text(const driver::CompileResult& result, const driver::CompileOptions& options);
std::string remarks_text(const Remarks& remarks);

/// A table of the outputs, the `scores` that the comparison took, a line for each thing that needs explaining,
/// the first divergence, and the outcome as the last line.
std::string value_test_text(const ComparisonReport& report, const std::vector<Score>& scores = {});
/// That last line, after one that names the normalizations that could not be probed.
std::string value_test_outcome(const ComparisonReport& report);

std::string inspection_text(const driver::Inspection& inspection);
/// A line for each of the first few.
std::string ports_text(std::string_view direction, const std::vector<driver::Inspection::Port>& ports,
                       size_t most = SIZE_MAX);
/// It is valid as C99 and as C++, whatever the names in the model.
std::string c_header_text(const driver::Embedding& embedding);
/// In the formats of ONE's circle-inspect.
std::string listing_text(const CircleListing& listing, const driver::InspectOptions& options);
std::string check_text(const std::string& target, const std::vector<std::string>& blockers);

/// The times of --repeat and the tables of --profile.
std::string run_text(const driver::RunResult& result, const driver::RunOptions& options);

/// The SQNR of each output, and a table of the worst layers.
std::string quantization_error_text(const QuantizationError& error);

/// The total, and the shares of the dearest operators.
std::string cycles_text(const CycleEstimate& estimate);
/// Such as "82 % i8, 18 % i16".
std::string shares_text(const std::map<std::string, double>& shares);

}  // namespace circlet
