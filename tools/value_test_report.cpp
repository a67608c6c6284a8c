#include <algorithm>

#include "tools/value_test.h"

namespace circlet {
namespace {

std::string output_table(const Comparison& comparison) {
  size_t width = 6;
  for (const std::string& name : comparison.outputs) width = std::max(width, quote(name).size());
  std::string rows;
  for (size_t output = 0; output < comparison.outputs.size(); ++output) {
    const std::optional<Finding> finding = comparison.summary(output);
    if (!finding || !finding->metrics) continue;
    const auto& [absolute, relative, peir, cosine] = *finding->metrics;
    rows += fmt::format("{:{}}  {:9.2e}  {:9.2e}  {:9.2e}  {:11.8f}  {}\n", quote(comparison.outputs[output]), width,
                        absolute, relative, peir, cosine, to_string(finding->verdict));
  }
  if (rows.empty()) return rows;
  return fmt::format("{:{}}  {:>9}  {:>9}  {:>9}  {:>11}  verdict\n{}", "output", width, "absolute", "relative", "PEIR",
                     "cosine", rows);
}

/// Why a trial was skipped, or what it found on each output that was not simply equal.
std::string trial_notes(const Comparison& comparison, const Trial& trial) {
  if (!trial.why_skipped.empty()) return fmt::format("{}: skipped: {}\n", trial.name, trial.why_skipped);
  std::string notes;
  for (size_t output = 0; output < trial.findings.size(); ++output) {
    const Finding& finding = trial.findings[output];
    if (finding.verdict == Verdict::Equal) continue;
    notes += fmt::format("{}: {} is {}: {}\n", trial.name, quote(comparison.outputs[output]),
                         to_string(finding.verdict), finding.reason);
  }
  return notes;
}

std::string outcome_line(const Comparison& comparison) {
  if (comparison.outcome() == Outcome::Different)
    return fmt::format("different on {}\n", comparison.trials.back().name);
  if (comparison.outcome() == Outcome::Undecided) {
    return "undecided: no input could be compared on every output; give inputs that suit the model with --data\n";
  }
  double peir = 0;
  for (size_t output = 0; output < comparison.outputs.size(); ++output) {
    peir = std::max(peir, comparison.summary(output)->metrics->peir);
  }
  const auto is_compared = [](const Trial& trial) {
    return trial.why_skipped.empty() &&
           std::ranges::count(trial.findings, Verdict::IllConditioned, &Finding::verdict) == 0;
  };
  return fmt::format("equal on {} of {} inputs, PEIR {:.1e}\n", std::ranges::count_if(comparison.trials, is_compared),
                     comparison.trials.size(), peir);
}

}  // namespace

std::string value_test_report(const Comparison& comparison) {
  std::string report = output_table(comparison);
  for (const Trial& trial : comparison.trials) report += trial_notes(comparison, trial);
  return report + outcome_line(comparison);
}

}  // namespace circlet
