#pragma once

#include "interpreter/compare/error_profile.h"
#include "interpreter/compare/norm_probes.h"
#include "interpreter/compare/parting.h"

namespace circlet {

/// All that is known of two models.
struct Examination {
  /// Of their outputs.
  Comparison comparison;
  /// As in NormProbes.
  int64_t probed_norms = 0;
  std::vector<std::string> unmatched_norms = {};
  /// At the outputs, or else in a normalization.
  std::optional<Fault> fault = {};
  /// Set by `locate`.
  std::optional<Parting> parting = {};
  /// Empty unless someone asks for it, since it costs a further run of both.
  ErrorProfile profile = {};

  Outcome outcome() const { return fault ? Outcome::Different : comparison.outcome(); }
  /// Finds where the models part, which costs further runs of both.
  void locate(const CompareOptions& options);
};

/// Compares the outputs as `compare_models` does. If they agree on generated inputs, probes the normalizations.
Examination examine(const NamedModel& a, const NamedModel& b, const CompareOptions& options = {},
                    const std::vector<DataSet>& data = {});

}  // namespace circlet
