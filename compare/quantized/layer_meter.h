#pragma once

// Where a quantized model (B) loses against the float one (A), operator by operator.

#include <unordered_map>

#include "compare/matching/value_matching.h"
#include "compare/quantized/quantization_error.h"
#include "compare/runners.h"

namespace circlet {

/// The error of one operator has two parts. Rounding shows when B's float twin is given B's own operands. The error of
/// the weights shows when A is given the twin's. All these runs advance side by side, so that few tensors are in
/// memory.
class LayerMeter {
 public:
  LayerMeter(ModelPair& pair, const CompareOptions& options);

  /// The first sample also tells which tensors the models have in common.
  void add(const std::vector<Tensor>& inputs);
  std::vector<QuantizationError::Layer> layers() const;

 private:
  class CandidateRun;
  struct Ratios {
    /// The first includes the second.
    SignalToNoise rounding, clipping, weights, accumulated;
  };

  void find_pairs(const std::vector<Tensor>& inputs);
  bool confirm(ValueMatch& match, const Tensor& exact, const Tensor& resumed, const Tensor& unrounded) const;
  std::optional<size_t> weights_before(const ValueMatch& match, bool direct = false) const;

  ModelPair& pair_;
  /// The id of each of its nodes is the position in `nodes_`.
  Model twin_;
  ModelRunner twin_runner_;
  std::vector<const Node*> nodes_;
  std::vector<Ratios> ratios_;
  /// By the value of A, and by position whether one of them is confirmed there.
  std::unordered_map<const Value*, ValueMatch> matches_;
  std::vector<bool> is_matched_;
  bool has_seen_a_sample_ = false;
};

}  // namespace circlet
