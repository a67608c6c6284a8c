#pragma once

#include "compare/matching/divergence.h"
#include "compare/matching/error_profile.h"
#include "compare/matching/norm_probes.h"
#include "compare/quantized/quantization_error.h"

namespace circlet {

/// Everything that comparing two models found.
struct ComparisonReport {
  /// The comparison of their outputs.
  Comparison comparison;
  /// As in NormProbes.
  int64_t probed_norms = 0;
  std::vector<std::string> unmatched_norms = {};
  std::vector<std::string> moved_epsilons = {};
  /// At the outputs, or else in a normalization.
  std::optional<Mismatch> mismatch = {};
  /// Set by `locate`.
  std::optional<Divergence> divergence = {};
  /// Empty unless someone asks for it, since it costs a further run of both.
  ErrorProfile profile = {};

  /// If only B is quantized, or with `min_sqnr`, which then decides the outcome.
  std::optional<QuantizationError> quantization = {};
  std::optional<double> min_sqnr = {};

  Outcome outcome() const;
  /// Finds the first divergence, which costs further runs of both models.
  void locate(const CompareOptions& options);
};

/// Compares the outputs as `compare_models` does. If they agree on generated inputs, probes the normalizations.
ComparisonReport compare_and_probe(const NamedModel& a, const NamedModel& b, const CompareOptions& options = {},
                                   const std::vector<DataSet>& data = {});

}  // namespace circlet
