#pragma once

// Measures what integers cost in one part of a float model, by rounding there and nowhere else.

#include "data/data_sets.h"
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

/// For each, the noise that rounding to `dtype` adds to the outputs' worst parts, over their signal. The noises of
/// several add up.
std::vector<double> noises_of(const std::vector<Rounding>& roundings, const Model& model, const Ranges& ranges,
                              DType dtype, const std::vector<DataSet>& samples, const Recipe& recipe,
                              const Host& host = {});

}  // namespace circlet::quantizer
