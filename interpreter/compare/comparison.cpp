#include "interpreter/compare/comparison.h"

#include <algorithm>

namespace circlet {

bool Trial::shows_fault() const { return std::ranges::any_of(findings, is_fault, &Finding::verdict); }

std::optional<Finding> Comparison::summary(size_t output) const {
  std::optional<Finding> best;
  for (const Trial& trial : trials) {
    if (trial.findings.empty()) continue;
    const Finding& finding = trial.findings[output];
    if (is_fault(finding.verdict)) return finding;
    if (!best || finding.verdict < best->verdict) best = finding;
    if (finding.verdict == best->verdict) best->metrics = worst_of(*best->metrics, *finding.metrics);
  }
  return best;
}

Outcome Comparison::outcome() const {
  if (std::ranges::any_of(trials, &Trial::shows_fault)) return Outcome::Different;
  for (size_t output = 0; output < outputs.size(); ++output) {
    const std::optional<Finding> finding = summary(output);
    if (!finding || finding->verdict == Verdict::IllConditioned) return Outcome::Undecided;
  }
  return outputs.empty() ? Outcome::Undecided : Outcome::Equal;
}

}  // namespace circlet
