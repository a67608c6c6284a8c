#pragma once

// Compares a decoder whose cache grows (A) with its steps on a cache of fixed size (B), over sequences of tokens.

#include "compare/comparison_report.h"

namespace circlet {

bool is_decoder_and_its_step(const Model& a, const Model& b);

/// Each of `texts` holds inputs for A, and without any the tokens are random. Each step is a sample of the report, and
/// each graph of B takes some. Only the outputs that are no caches are compared: those show in the later steps.
ComparisonReport compare_decoding(const NamedModel& a, const NamedModel& b, const std::vector<DataSet>& texts,
                                  const CompareOptions& options);

}  // namespace circlet
