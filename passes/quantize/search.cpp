// Measures where a model's noise comes from, and takes the precisions at the knee of noise against cost.

#include <algorithm>

#include "passes/forms/choice.h"
#include "passes/quantize/calibrated.h"
#include "passes/quantize/quantize.h"
#include "quantize/solve.h"

namespace circlet {
namespace {

/// The graphs of a model share their weights, so a residual layer in one of them would not do.
std::vector<quantizer::RoundedLayer> layers_to_weigh(const Calibrated& c) {
  using namespace quantizer;
  if (c.model.signatures.size() > 1 || c.context.options().kv_cache || c.state.recipe.weights.keeps_grids) return {};
  const std::vector<const Node*> layers = layers_of_few_bits(c.model.main(), c.state.precisions, c.context.target());
  QuantizationState& state = *c.context.quantization;
  state.statistics = observe(c.model, state.samples.calibration, state.recipe, {.ranges = false, .layers = layers},
                             std::move(state.statistics), c.context.host());
  return rounded_layers(layers, state.statistics, c.ranges, state.precisions, c.context.target(), state.recipe);
}

/// It does not jump where 8 bits begin to fail.
quantizer::Recipe::Ambition ambition(const QuantizationState& state, const Target& target) {
  const quantizer::Recipe::Precision& recipe = state.recipe.precision;
  if (!state.narrow_noise) return recipe.in_16_bits;
  const double mirrored = recipe.tolerable_noise * recipe.tolerable_noise / *state.narrow_noise;
  quantizer::Recipe::Ambition narrow = target.costs ? recipe.in_8_bits : recipe.without_costs;
  narrow.noise = std::max(narrow.noise, mirrored);
  return narrow;
}

}  // namespace

void search_precisions(Model& model, PassContext& context) {
  QuantizationState& state = *context.quantization;
  const Graph& graph = model.main();
  const Calibrated calibrated(model, context);
  const quantizer::Sensitivity sensitivity = calibrated.sensitivity(state.precisions.narrow);
  const std::vector<quantizer::RoundedLayer> layers = layers_to_weigh(calibrated);
  if (!state.has_goal && !state.mixes_precisions()) {
    const double noise = joint_noise(graph.nodes(), layers, state.precisions, sensitivity);
    if (state.narrow_noise) state.narrow_noise = noise;
    if (noise <= ambition(state, context.target()).noise) return;
  }
  const quantizer::Cycles cycles{least_cycles(graph, state.precisions.narrow, context.target()),
                                 least_cycles(graph, DType::I16, context.target()), state.factors_for_8_bits};
  state.candidates = best_candidates(graph, layers, state.precisions, calibrated.pinned(), sensitivity, cycles,
                                     context.target(), state.recipe);
  state.chosen = knee_of(state.candidates, ambition(state, context.target()), state.recipe);
  if (!state.candidates.empty()) state.precisions = state.candidates[state.chosen].precisions;
}

bool gains_nothing_from_8_bits(const Model& model, const PassContext& context) {
  const QuantizationState& state = *context.quantization;
  const PipelineOptions& options = context.options();
  if (!state.narrow_noise || state.candidates.empty() || state.has_goal || options.max_int16_share || options.weights ||
      !options.config.empty() || !state.recorded_ranges.empty())
    return false;
  const auto has_narrow = [&](const quantizer::Precisions& precisions, bool layers) {
    return std::ranges::any_of(model.main().nodes(), [&](const Node* node) {
      return quantizer::stands_alone(*node) && static_cast<bool>(weights_spec(node->op)) == layers &&
             bit_width(precisions.of(node)) == 8;
    });
  };
  const auto all_wide = std::ranges::find_if(
      state.candidates, [&](const quantizer::Candidate& each) { return !has_narrow(each.precisions, true); });
  // A table of 8 bits makes the file smaller.
  return all_wide != state.candidates.end() && !has_narrow(state.precisions, false) &&
         state.candidates[state.chosen].cycles > (1 - state.recipe.precision.least_saving) * all_wide->cycles;
}

}  // namespace circlet
