#pragma once

// Measures what integers cost in one part of a float model, by rounding there and nowhere else.

#include "compare/quantized/output_meter.h"
#include "data/data_sets.h"
#include "interpreter/interpreter.h"
#include "quantize/precision/rounded_layers.h"

namespace circlet::quantizer {

using Part = std::vector<const Node*>;

/// Some places at which a model rounds its activations or its weights.
struct Rounding {
  /// Wherever a part does: on its way in, and behind each operator that computes.
  static Rounding in(const Part& part);

  Part operators = {};
  std::vector<Use> operands = {};
  std::vector<const Value*> results = {};
  std::span<const RoundedLayer> layers = {};
};

/// All that it is given must outlive it, and the model must not change between its calls.
class NoiseMeter {
 public:
  NoiseMeter(const Model& model, const Ranges& ranges, const std::vector<DataSet>& samples, const Recipe& recipe,
             const Host& host);

  /// For each, the noise that rounding to `dtype` adds to the outputs' worst parts, over their signal. The noises of
  /// several add up.
  std::vector<double> noises_of(const std::vector<Rounding>& roundings, DType dtype);

 private:
  const OutputParts::Expected& expected_for(size_t sample);

  const Graph& graph_;
  const Ranges& ranges_;
  const std::vector<DataSet>& samples_;
  const Recipe::Trials& recipe_;
  const Host& host_;
  Interpreter interpreter_;
  OutputParts parts_{graph_};
  std::map<size_t, OutputParts::Expected> expected_;
};

}  // namespace circlet::quantizer
