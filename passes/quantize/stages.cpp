// The long tasks of each kind of request, with the percent of the time that they take for a transformer.

#include "passes/quantize/stages.h"

#include <vector>

namespace circlet {

std::span<const OverallProgress::Stage> quantization_stages(const PipelineOptions& options) {
  using Stages = std::vector<OverallProgress::Stage>;
  // clang-format off
  static const Stages of_activations{
      {"calibrating", 28}, {"measuring noise", 5}, {"calibrating", 10}, {"measuring noise", 15},
      {"measuring noise", 4}, {"measuring noise", 7}, {"calibrating", 18}, {"measuring", 7}, {"measuring layers", 6}};
  static const Stages of_a_decoder{
      {"calibrating", 25}, {"calibrating", 15}, {"filling caches", 5}, {"calibrating", 15}, {"calibrating", 15},
      {"decoding", 20}, {"measuring layers", 5}};
  static const Stages of_weights{
      {"sampling texts", 25}, {"calibrating", 15}, {"rounding weights", 15}, {"choosing precisions", 35},
      {"rounding weights", 10}};
  // clang-format on
  if (options.calibrates()) return options.kv_cache ? of_a_decoder : of_activations;
  return options.weights ? std::span(of_weights) : std::span<const OverallProgress::Stage>();
}

}  // namespace circlet
