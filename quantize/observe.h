#pragma once

// The second step: what the float model computes on the calibration samples.

#include <map>
#include <set>
#include <string>

#include "data/data_sets.h"
#include "ir/model.h"
#include "quantize/calibration/moments.h"
#include "quantize/calibration/observers.h"

namespace circlet::quantizer {

/// Each table goes by the name of a tensor, which for a node is its result.
struct Statistics {
  std::map<std::string, TensorStatistics> tensors;
  std::map<std::string, NormObserver> norms;
  LayerMoments moments;
  /// The weights that each of those layers had. A rewrite that changes what a layer reads also changes these.
  std::map<std::string, Constant> weights_at_moments;

  /// These are null for what has not been observed.
  const TensorStatistics* of(const Value& value) const;
  const InputMoments* moments_of(const Node& layer) const;
  /// Keeps only the moments of the model's layers that have the weights which they had.
  void forget_outdated_moments(const Model& model);
};

struct Wanted {
  /// The statistics of each float tensor and each NORM.
  bool ranges = true;
  /// The moments of these layers' inputs, which take much more time and memory.
  std::vector<const Node*> layers = {};
  /// The graph to run.
  size_t graph = 0;
  /// The names of tensors that will not be quantized, and need not be finite.
  std::set<std::string> ignored = {};
};

/// Adds to `known` what it lacks for one graph. It reads one sample at a time, and none if nothing is lacking.
Statistics observe(const Model& model, const SampleSource& samples, const Recipe& recipe, const Wanted& wanted = {},
                   Statistics known = {}, const Host& host = {});

}  // namespace circlet::quantizer
