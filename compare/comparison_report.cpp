#include "compare/comparison_report.h"

namespace circlet {

Outcome ComparisonReport::outcome() const {
  if (min_sqnr) return quantization->lowest_sqnr() >= *min_sqnr ? Outcome::Equal : Outcome::Different;
  return mismatch ? Outcome::Different : comparison.outcome();
}

void ComparisonReport::locate(const CompareOptions& options) {
  if (mismatch) divergence = find_first_divergence(*mismatch, options);
}

ComparisonReport compare_and_probe(const NamedModel& a, const NamedModel& b, const CompareOptions& options,
                                   const std::vector<DataSet>& data) {
  // Matched tensors are told apart by their addresses, even where a model is compared with itself.
  const Model copy = b.model.clone();
  ModelPair models(a, {b.name, copy}, options);
  Comparison comparison = compare_models(models, options, data);
  if (comparison.first_mismatch())
    return {.comparison = comparison, .mismatch = Mismatch{{a.model.clone(), b.model.clone()}, comparison}};
  if (!data.empty() || comparison.outcome() != Outcome::Equal) return {std::move(comparison)};
  const SampleResult& sample = *std::ranges::find(comparison.samples, true, &SampleResult::has_both_results);
  NormProbes probes = probe_norms(models, sample.inputs, options);
  return {std::move(comparison), probes.compared, std::move(probes.unmatched), std::move(probes.moved_epsilons),
          std::move(probes.mismatch)};
}

}  // namespace circlet
