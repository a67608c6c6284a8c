#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "data/data_sets.h"
#include "target/target.h"

namespace circlet {

/// What to do to a model. The members are named as the flags, and with none set nothing changes.
struct PipelineOptions {
  /// Null for none.
  std::shared_ptr<const Target> target = {};
  bool O0 = false;
  bool O1 = false;

  bool fuse_layernorm = false;
  bool fuse_rmsnorm = false;
  bool fuse_instnorm = false;
  bool fuse_groupnorm = false;
  bool fuse_mvn = false;
  bool keep_norms = false;

  bool ln_to_instnorm = false;
  bool ln_to_batched_instnorm = false;
  bool ln_to_rmsnorm = false;
  bool decompose_norms = false;

  /// The inputs and the outputs to make channels-last. An empty list means all of rank 4.
  std::optional<std::vector<std::string>> nchw_to_nhwc_input_shape = {};
  std::optional<std::vector<std::string>> nchw_to_nhwc_output_shape = {};
  bool convert_nchw_to_nhwc = false;

  /// int32, or empty to keep int64 inputs and outputs where the target takes them.
  std::optional<DType> io_type = {};
  /// What takes the place of the huge negative constants that only reach a softmax.
  std::optional<double> mask_value = {};

  /// A type for all float inputs or outputs, or one for each: float32, uint8, int8 or int16.
  std::vector<DType> input_type = {}, output_type = {};
  /// The rows of a decoder's fixed-size cache, and how many tokens each of its graphs takes in a step.
  std::optional<int64_t> kv_cache = {};
  std::vector<int64_t> tokens = {};
  std::optional<DType> cache_type = {};
  /// Whether to rotate residual streams into the weights: auto, always or never.
  std::string rotate = "auto";

  /// The lossy requests: the type of the activations, and that of the weights.
  std::optional<DType> quantize = {}, weights = {};
  /// Those of --calibration, or the caller's own.
  SampleSource samples = {};
  std::string config = {};
  /// By the name of an output, the input that gets it in the next call.
  std::map<std::string, std::string> state = {};
  /// They override the quantizer's recipe.
  std::optional<double> min_sqnr = {}, max_int16_share = {}, max_int8_share = {};
  std::optional<int64_t> sampled_texts = {};
  /// Those of ONE's flags (one_compat/flags.h) that have no member of their own.
  std::set<std::string> one_flags = {};

  bool names_a_norm_form() const {
    return fuse_layernorm || fuse_rmsnorm || fuse_instnorm || fuse_groupnorm || fuse_mvn || keep_norms ||
           ln_to_instnorm || ln_to_batched_instnorm || ln_to_rmsnorm || decompose_norms;
  }
  bool is_lossy() const { return quantize || weights; }
  bool narrows_ports() const { return io_type == DType::I32; }
  /// Whether the quantizer can observe the tensors that rewrites add. Recorded ranges are only for those of the file.
  bool calibrates() const { return quantize && samples; }
  bool has_only_recorded_ranges() const { return quantize && !samples; }
  bool optimizes() const { return O1 || (target && !O0 && !has_only_recorded_ranges()); }
  bool names_a_layout() const { return convert_nchw_to_nhwc || nchw_to_nhwc_input_shape || nchw_to_nhwc_output_shape; }
  bool assigns_layouts() const { return optimizes() || (!O0 && names_a_layout()); }
};

}  // namespace circlet
