#include "tools/value_test_report.h"

#include <algorithm>

namespace circlet {
namespace {

std::string output_table(const Comparison& comparison) {
  constexpr size_t widest = 60;
  size_t width = 6;
  // One very long name does not stretch every row.
  for (const std::string& name : comparison.outputs) width = std::clamp(quote(name).size(), width, widest);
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

/// In the words of circle-eval-diff, which scripts look for.
std::string score_lines(const Comparison& comparison, const std::vector<Score>& scores) {
  std::string lines;
  for (size_t i = 0; i < scores.size(); ++i) {
    for (size_t output = 0; output < comparison.outputs.size(); ++output) {
      const std::string name = quote(comparison.outputs[output]);
      lines += fmt::format("{} for {} is {:g}{}\n", scores[i].title, name.substr(1, name.size() - 2),
                           comparison.mean_score(output, i), scores[i].unit);
    }
  }
  return lines;
}

std::string place_lines(std::string_view model, const Parting::Place& place) {
  constexpr size_t most_listed = 12;
  const std::vector<std::string>& operators = place.operators;
  const size_t unlisted = operators.size() - std::min(operators.size(), most_listed);
  std::string lines = fmt::format("  in {}, {} {} {}\n", model, quote(place.tensor), place.type,
                                  operators.empty() ? "is an input or a constant" : "comes from");
  if (unlisted > 0) lines += fmt::format("    ({} more before these)\n", unlisted);
  for (size_t i = unlisted; i < operators.size(); ++i) lines += fmt::format("    {}\n", operators[i]);
  return lines;
}

std::string fault_lines(const Examination& examination) {
  std::string lines;
  if (const auto& fault = examination.fault; fault && !fault->norm.empty()) {
    lines = fmt::format("the outputs agree, but the normalization at {} differs when it runs alone:\n{}", fault->norm,
                        trial_notes(fault->comparison, fault->trial()));
  }
  if (const auto& parting = examination.parting) {
    lines += fmt::format("the models part at {}\n{}{}", quote(parting->a.tensor), place_lines("A", parting->a),
                         place_lines("B", parting->b));
  }
  return lines;
}

std::string outcome_line(const Examination& examination) {
  const Comparison& comparison = examination.comparison;
  if (examination.outcome() == Outcome::Different) {
    const Trial* at_outputs = comparison.first_fault();
    return fmt::format("different on {}{}{}\n", (at_outputs ? *at_outputs : examination.fault->trial()).name,
                       at_outputs ? "" : " of a normalization alone",
                       examination.parting ? ", first at " + quote(examination.parting->a.tensor) : "");
  }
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
  const int64_t probed = examination.probed_norms, norms = probed + std::ssize(examination.unmatched_norms);
  return fmt::format("equal on {} of {} inputs, PEIR {:.1e}{}\n", std::ranges::count_if(comparison.trials, is_compared),
                     comparison.trials.size(), peir,
                     norms == 0 ? "" : fmt::format(", and in {} of {} norms alone", probed, norms));
}

}  // namespace

std::string value_test_outcome(const Examination& examination) {
  constexpr size_t most_named = 3;
  const std::span unmatched(examination.unmatched_norms);
  const std::string note = fmt::format("not probed, for want of matching tensors: {}{}\n",
                                       fmt::join(unmatched.first(std::min(unmatched.size(), most_named)), ", "),
                                       unmatched.size() > most_named ? ", ..." : "");
  return (unmatched.empty() ? "" : note) + outcome_line(examination);
}

std::string value_test_report(const Examination& examination, const std::vector<Score>& scores) {
  const Comparison& comparison = examination.comparison;
  std::string report = output_table(comparison) + score_lines(comparison, scores);
  for (const Trial& trial : comparison.trials) report += trial_notes(comparison, trial);
  return report + fault_lines(examination) + value_test_outcome(examination);
}

}  // namespace circlet
