#pragma once

#include "quantize/measure.h"
#include "quantize/observe.h"
#include "quantize/precision/precisions.h"

namespace circlet {

/// The values between the passes of the phase "quantize".
struct QuantizationState {
  quantizer::Recipe recipe;
  /// Those that ONE has left in the file, by the name of a tensor.
  std::map<std::string, Interval> recorded_ranges;
  /// As it entered the phase.
  std::optional<Model> float_model;
  quantizer::Statistics statistics;
  quantizer::Precisions precisions;
  /// A few of the samples, for what is too slow to measure on all.
  std::vector<DataSet> kept_samples;
  /// Whether a model that is asked for in 8 bits needs more in some places.
  bool mixes_precisions = false;

  /// What --save_config is to write.
  std::string config;
  /// Against the float model, on the kept samples.
  std::optional<QuantizationError> error;
};

}  // namespace circlet
