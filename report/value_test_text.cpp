#include <algorithm>

#include "report/text.h"

namespace circlet {
namespace {

std::string output_table(const Comparison& comparison) {
  constexpr size_t widest = 60;
  size_t width = 6;
  // One very long name does not stretch every row.
  for (const std::string& name : comparison.outputs) width = std::clamp(quote(name).size(), width, widest);
  std::string rows;
  for (size_t output = 0; output < comparison.outputs.size(); ++output) {
    const std::optional<OutputResult> output_result = comparison.summary(output);
    if (!output_result || !output_result->metrics) continue;
    const auto& [absolute, relative, peir, cosine] = *output_result->metrics;
    rows += fmt::format("{:{}}  {:9.2e}  {:9.2e}  {:9.2e}  {:11.8f}  {}\n", quote(comparison.outputs[output]), width,
                        absolute, relative, peir, cosine, to_string(output_result->verdict));
  }
  if (rows.empty()) return rows;
  return fmt::format("{:{}}  {:>9}  {:>9}  {:>9}  {:>11}  verdict\n{}", "output", width, "absolute", "relative", "PEIR",
                     "cosine", rows);
}

/// Why a sample was skipped, or what it found on each output that was not simply equal.
std::string sample_lines(const Comparison& comparison, const SampleResult& sample) {
  if (!sample.why_skipped.empty()) return fmt::format("{}: skipped: {}\n", sample.name, sample.why_skipped);
  std::string lines;
  for (size_t output = 0; output < sample.output_results.size(); ++output) {
    const OutputResult& output_result = sample.output_results[output];
    if (output_result.reason.empty()) continue;
    lines += fmt::format("{}: {} is {}: {}\n", sample.name, quote(comparison.outputs[output]),
                         to_string(output_result.verdict), output_result.reason);
  }
  return lines;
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

std::string place_lines(std::string_view model, const Divergence::Place& place) {
  constexpr size_t max_listed = 12;
  const std::vector<std::string>& operators = place.operators;
  const size_t unlisted = operators.size() - std::min(operators.size(), max_listed);
  std::string lines = fmt::format("  in {}, {} {} {}\n", model, quote(place.tensor), place.type,
                                  operators.empty() ? "is an input or a constant" : "comes from");
  if (unlisted > 0) lines += fmt::format("    ({} more before these)\n", unlisted);
  for (size_t i = unlisted; i < operators.size(); ++i) lines += fmt::format("    {}\n", operators[i]);
  return lines;
}

std::string mismatch_lines(const ComparisonReport& report) {
  std::string lines;
  if (const auto& mismatch = report.mismatch; mismatch && !mismatch->norm.empty()) {
    lines = fmt::format("the outputs agree, but the normalization at {} differs when it runs alone:\n{}",
                        mismatch->norm, sample_lines(mismatch->comparison, mismatch->sample()));
  }
  if (const auto& divergence = report.divergence) {
    lines += fmt::format("the first divergence is at {}\n{}{}", quote(divergence->a.tensor),
                         place_lines("A", divergence->a), place_lines("B", divergence->b));
  }
  return lines;
}

std::string outcome_line(const ComparisonReport& report) {
  const Comparison& comparison = report.comparison;
  if (report.min_sqnr) {
    return fmt::format("{}: the SQNR is {:.1f} dB on {} inputs, and {:g} dB are asked for\n",
                       report.outcome() == Outcome::Equal ? "close enough" : "different",
                       report.quantization->lowest_sqnr(), report.quantization->samples, *report.min_sqnr);
  }
  if (report.outcome() == Outcome::Different) {
    const SampleResult* at_outputs = comparison.first_mismatch();
    return fmt::format("different on {}{}{}\n", (at_outputs ? *at_outputs : report.mismatch->sample()).name,
                       at_outputs ? "" : " of a normalization alone",
                       report.divergence ? ", first at " + quote(report.divergence->a.tensor) : "");
  }
  if (comparison.outcome() == Outcome::Undecided) {
    return "undecided: no input could be compared on every output; give inputs that suit the model with --data\n";
  }
  double peir = 0;
  bool is_approximate = false;
  for (const SampleResult& sample : comparison.samples) {
    for (const OutputResult& result : sample.output_results) {
      if (result.verdict != Verdict::Approximate) continue;
      is_approximate = true;
      peir = std::max(peir, result.metrics->peir);
    }
  }
  for (size_t output = 0; output < comparison.outputs.size(); ++output) {
    peir = std::max(peir, comparison.summary(output)->metrics->peir);
  }
  const auto is_compared = [](const SampleResult& sample) {
    return sample.why_skipped.empty() &&
           std::ranges::count(sample.output_results, Verdict::IllConditioned, &OutputResult::verdict) == 0;
  };
  const int64_t probed = report.probed_norms, norms = probed + std::ssize(report.unmatched_norms);
  return fmt::format("{} on {} of {} inputs, PEIR {:.1e}{}\n",
                     is_approximate ? "the same function, but apart by rounding," : "equal",
                     std::ranges::count_if(comparison.samples, is_compared), comparison.samples.size(), peir,
                     norms == 0 ? "" : fmt::format(", and in {} of {} norms alone", probed, norms));
}

/// Nothing if there are no `nodes`.
std::string norm_note(std::string_view what, std::span<const std::string> nodes) {
  constexpr size_t max_named = 3;
  if (nodes.empty()) return "";
  return fmt::format("{}: {}{}\n", what, fmt::join(nodes.first(std::min(nodes.size(), max_named)), ", "),
                     nodes.size() > max_named ? ", ..." : "");
}

}  // namespace

std::string value_test_outcome(const ComparisonReport& report) {
  return norm_note("not probed, for lack of matched tensors", report.unmatched_norms) +
         norm_note("not probed with a spread of 2e-5, since a tiny epsilon moved inside the root",
                   report.moved_epsilons) +
         outcome_line(report);
}

std::string value_test_text(const ComparisonReport& report, const std::vector<Score>& scores) {
  const Comparison& comparison = report.comparison;
  std::string text = output_table(comparison) + score_lines(comparison, scores);
  for (const SampleResult& sample : comparison.samples) {
    text += sample_lines(comparison, sample);
    if (sample.shows_mismatch() && report.quantization) break;
  }
  text += mismatch_lines(report);
  if (report.quantization) text += quantization_error_text(*report.quantization);
  if (report.quantization && !report.min_sqnr && report.outcome() == Outcome::Different)
    text += "B is quantized: --min_sqnr DB judges it by SQNR instead of the tolerance\n";
  return text + value_test_outcome(report);
}

}  // namespace circlet
