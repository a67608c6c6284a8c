#pragma once

#include <set>

#include "quantize/calibration/samples.h"
#include "quantize/measure.h"
#include "quantize/observe.h"
#include "quantize/precision/choice.h"

namespace circlet {

/// The values between the passes of the phase "quantize".
struct QuantizationState {
  quantizer::Recipe recipe;
  /// Those that ONE has left in the file, by the name of a tensor.
  std::map<std::string, Interval> recorded_ranges;
  /// As it entered the phase.
  std::shared_ptr<const Model> float_model;
  /// With --kv_cache: the steps of that model.
  std::shared_ptr<const Model> float_steps;
  /// Until a decoder is cut into steps: the tensors that will become tables, and those of them that only others read.
  std::set<std::string> positional, unobserved;
  quantizer::SplitSamples samples;
  quantizer::Statistics statistics;
  quantizer::Precisions precisions;
  /// The operators whose precision --config sets.
  std::set<std::string> pinned;
  /// The results of the operators that are in a form which integers hold, and need no second look.
  std::set<std::string> settled;
  /// The results of the MULs that even out channels only for the sake of a layer of 8 bits.
  std::set<std::string> factors_for_8_bits;
  /// For a model that is asked for in 8 bits: the noise if all activations have them, and whether those beside the
  /// layers alone have too much.
  std::optional<double> narrow_noise;
  bool layers_need_more = false;
  /// The caller's own test of a finished model, and whether there is that or --min_sqnr.
  std::function<bool(const Model&)> goal;
  bool has_goal = false;

  bool mixes_precisions() const {
    return narrow_noise && (has_goal || *narrow_noise > recipe.precision.tolerable_noise);
  }

  /// What the search has found, and the position of the one that was taken: past the end if a remedy was.
  std::vector<quantizer::Candidate> candidates;
  size_t chosen = 0;

  /// What --save_config is to write.
  std::string config;
  /// Against the float model, on the held-out samples.
  std::optional<QuantizationError> error;
};

}  // namespace circlet
