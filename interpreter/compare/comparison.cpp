#include "interpreter/compare/comparison.h"

#include <algorithm>
#include <cmath>

namespace circlet {

bool Trial::shows_fault() const { return std::ranges::any_of(findings, is_fault, &Finding::verdict); }

const Trial* Comparison::first_fault() const {
  const auto trial = std::ranges::find_if(trials, &Trial::shows_fault);
  return trial == trials.end() ? nullptr : &*trial;
}

double Comparison::mean_score(size_t output, size_t score) const {
  double sum = 0, count = 0;
  for (const Trial& trial : trials) {
    if (trial.findings.empty() || trial.findings[output].scores.empty()) continue;
    sum += trial.findings[output].scores[score];
    ++count;
  }
  return count > 0 ? sum / count : NAN;
}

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
  if (first_fault()) return Outcome::Different;
  for (size_t output = 0; output < outputs.size(); ++output) {
    const std::optional<Finding> finding = summary(output);
    if (!finding || finding->verdict == Verdict::IllConditioned) return Outcome::Undecided;
  }
  return outputs.empty() ? Outcome::Undecided : Outcome::Equal;
}

}  // namespace circlet
