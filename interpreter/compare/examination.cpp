#include "interpreter/compare/examination.h"

namespace circlet {

void Examination::locate(const CompareOptions& options) {
  if (fault) parting = find_parting(*fault, options);
}

Examination examine(const NamedModel& a, const NamedModel& b, const CompareOptions& options,
                    const std::vector<DataSet>& data) {
  // Twins are told apart by their addresses, even where a model is compared with itself.
  const Model copy = b.model.clone();
  ModelPair models(a, {b.name, copy}, options.threads);
  Comparison comparison = compare_models(models, options, data);
  if (comparison.first_fault())
    return {.comparison = comparison, .fault = Fault{{a.model.clone(), b.model.clone()}, comparison}};
  if (!data.empty() || comparison.outcome() != Outcome::Equal) return {std::move(comparison)};
  const Trial& sample = *std::ranges::find(comparison.trials, true, &Trial::has_both_results);
  NormProbes probes = probe_norms(models, sample.inputs, options);
  return {std::move(comparison), probes.compared, std::move(probes.unmatched), std::move(probes.fault)};
}

}  // namespace circlet
