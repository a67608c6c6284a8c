#pragma once

// Compares a decoder whose cache grows (A) with its step on a cache of fixed size (B), over a sequence of tokens.

#include "compare/comparison_report.h"

namespace circlet {

bool is_decoder_and_its_step(const Graph& a, const Graph& b);

/// Each step is a sample. The tokens and the other inputs are those of the first of `data`, or else random.
/// The ports must have Optimum's names.
ComparisonReport compare_decoding(const NamedModel& a, const NamedModel& b, const std::vector<DataSet>& data,
                                  const CompareOptions& options);

}  // namespace circlet
