#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compare/metrics/metrics.h"
#include "compare/metrics/verdict.h"

namespace circlet {

/// The result for one output on one sample.
struct OutputResult {
  Verdict verdict = Verdict::Equal;
  /// In float32. Empty if the shapes or types differ.
  std::optional<Metrics> metrics = {};
  /// What led to any verdict but Equal.
  std::string reason = {};
  /// False if the candidate gave no such output.
  bool is_computed = true;
  /// One for each of `CompareOptions::scores`, if the two have the same extents and any element.
  std::vector<double> scores = {};
};

/// The results for one sample, which is one set of input tensors.
struct SampleResult {
  std::string name;
  std::vector<Tensor> inputs = {};
  /// One for each output, or none if the input was skipped.
  std::vector<OutputResult> output_results = {};
  std::string why_skipped = {};
  /// For a generated input, the choice of `ModelPair::dim_bindings`.
  size_t binding = 0;

  bool shows_mismatch() const;
  bool has_both_results() const { return !output_results.empty() && output_results[0].is_computed; }
};

/// The values are value-test's exit codes.
enum class Outcome : uint8_t { Equal, Different, Undecided };

struct Comparison {
  /// The names of the reference's outputs.
  std::vector<std::string> outputs;
  /// Only the first with both results and the first that shows a mismatch keep their inputs.
  std::vector<SampleResult> samples = {};

  /// Null if there is none.
  const SampleResult* first_mismatch() const;
  /// The mean of one score of an output over the samples. NaN if none has it.
  double mean_score(size_t output, size_t score) const;
  /// An output over all samples: its mismatch if it has one, else its best verdict with the worst metrics that got it.
  /// Empty if every input was skipped.
  std::optional<OutputResult> summary(size_t output) const;
  /// Equal only if no input shows a mismatch, and each output was found equal on some input.
  Outcome outcome() const;
};

}  // namespace circlet
