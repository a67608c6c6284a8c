#pragma once

#include "data/data_sets.h"
#include "quantize/calibration/replay.h"

namespace circlet::quantizer {

/// Measures what a float model's outputs lose if one constant alone is rounded. The model must outlive it.
class WeightNoiseMeter {
 public:
  /// With `gives_logits`, the noise is the divergence of the first output's distributions. Otherwise it is the sum over
  /// the outputs of noise over signal.
  WeightNoiseMeter(const Model& model, const std::vector<DataSet>& samples, bool gives_logits);

  /// `rounded` has the real values that take the place of `exact`.
  double noise_of(const Constant& exact, const Tensor& rounded);

 private:
  struct ExactRun {
    Recording recording;
    std::vector<float> probabilities = {};
  };

  double distance(const ExactRun& exact, const std::vector<Tensor>& outputs) const;

  const Graph& graph_;
  Interpreter interpreter_;
  bool gives_logits_;
  std::vector<ExactRun> runs_;
};

}  // namespace circlet::quantizer
