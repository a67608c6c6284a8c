#pragma once

// What a quantized model (B) loses against the float one (A), and where. docs/value-test.md defines the figures.

#include <optional>
#include <string>
#include <vector>

#include "compare/compare.h"
#include "compare/metrics/predictions.h"
#include "compare/quantized/output_meter.h"
#include "ir/metadata/states.h"

namespace circlet {

struct QuantizationError {
  /// An operator of B that rounds its result, or has rounded constants. Both figures are in decibels.
  struct Layer {
    std::string tensor, op;
    DType dtype;
    /// Of the operator alone, on exact operands.
    double local;
    /// With all the error before it. Empty if A has no such tensor.
    std::optional<double> accumulated;
    /// What most of its own error comes from, as the end of a sentence.
    std::string_view cause;
  };

  std::vector<OutputError> outputs = {};
  /// In the order of B's graph.
  std::vector<Layer> layers = {};
  int64_t samples = 0;
  bool has_generated_inputs = false;
  /// Of a decoder, whose first output holds logits. For any other model it has no tokens.
  Predictions predictions = {};
  /// For each output, the standard error of its decibels. It is empty for one sample, and for many.
  std::vector<double> standard_errors = {};
  /// The few samples that lost the most, the worst first, each with the lowest SQNR of its outputs.
  std::vector<std::pair<double, std::string>> worst_samples = {};

  std::vector<Layer> worst_layers(size_t count) const;
  const OutputError& worst_output() const;
  double lowest_sqnr() const { return outputs.empty() ? INFINITY : worst_output().ratio.decibels(); }
};

/// On `data`, or on normal random numbers if it is empty. The first `layer_samples` are also measured inside, which
/// costs five runs each. The ports of both models must not be quantized. With `states`, the samples are frames of
/// one stream, and each model reads its own last states.
QuantizationError measure_quantization_error(const NamedModel& a, const NamedModel& b, const std::vector<DataSet>& data,
                                             const CompareOptions& options, int64_t layer_samples = 8,
                                             const std::vector<State>& states = {});

}  // namespace circlet
