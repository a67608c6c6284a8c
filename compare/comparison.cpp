#include "compare/comparison.h"

#include <algorithm>
#include <cmath>

namespace circlet {

bool SampleResult::shows_mismatch() const {
  return std::ranges::any_of(output_results, is_mismatch, &OutputResult::verdict);
}

const SampleResult* Comparison::first_mismatch() const {
  const auto sample = std::ranges::find_if(samples, &SampleResult::shows_mismatch);
  return sample == samples.end() ? nullptr : &*sample;
}

double Comparison::mean_score(size_t output, size_t score) const {
  double sum = 0, count = 0;
  for (const SampleResult& sample : samples) {
    if (sample.output_results.empty() || sample.output_results[output].scores.empty()) continue;
    sum += sample.output_results[output].scores[score];
    ++count;
  }
  return count > 0 ? sum / count : NAN;
}

std::optional<OutputResult> Comparison::summary(size_t output) const {
  std::optional<OutputResult> best;
  for (const SampleResult& sample : samples) {
    if (sample.output_results.empty()) continue;
    const OutputResult& output_result = sample.output_results[output];
    if (is_mismatch(output_result.verdict)) return output_result;
    if (!best || output_result.verdict < best->verdict) best = output_result;
    if (output_result.verdict == best->verdict) best->metrics = worst_of(*best->metrics, *output_result.metrics);
  }
  return best;
}

Outcome Comparison::outcome() const {
  if (first_mismatch()) return Outcome::Different;
  for (size_t output = 0; output < outputs.size(); ++output) {
    const std::optional<OutputResult> output_result = summary(output);
    if (!output_result || output_result->verdict == Verdict::IllConditioned) return Outcome::Undecided;
  }
  return outputs.empty() ? Outcome::Undecided : Outcome::Equal;
}

}  // namespace circlet
