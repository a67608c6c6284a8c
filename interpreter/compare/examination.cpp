#include "interpreter/compare/examination.h"

namespace circlet {

void Examination::locate(const CompareOptions& options) {
  if (fault) parting = find_parting(*fault, options);
}

Examination examine(const NamedModel& a, const NamedModel& b, const CompareOptions& options,
                    const std::vector<DataSet>& data) {
  Comparison comparison = compare_models(a, b, options, data);
  // Twins are told apart by their addresses, even where a model is compared with itself.
  Excerpt whole{a.model.clone(), b.model.clone()};
  if (comparison.first_fault()) return {.comparison = comparison, .fault = Fault{std::move(whole), comparison}};
  if (!data.empty() || comparison.outcome() != Outcome::Equal) return {std::move(comparison)};
  const Trial& sample = *std::ranges::find(comparison.trials, true, &Trial::has_both_results);
  NormProbes probes = probe_norms(whole.a, whole.b, sample.inputs, options);
  return {std::move(comparison), probes.compared, std::move(probes.unmatched), std::move(probes.fault)};
}

}  // namespace circlet
