// Measures where a model's noise comes from, and takes the precisions at the knee of noise against cost.

#include <algorithm>

#include "passes/forms/choice.h"
#include "passes/quantize/calibrated.h"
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
quantizer::Recipe::Ambition ambition(const QuantizationState& state) {
  const quantizer::Recipe::Precision& recipe = state.recipe.precision;
  if (!state.narrow_noise) return recipe.in_16_bits;
  const double mirrored = recipe.tolerable_noise * recipe.tolerable_noise / *state.narrow_noise;
  return {std::max(recipe.in_8_bits.noise, mirrored), recipe.in_8_bits.worth_of_a_decibel};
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
    if (noise <= ambition(state).noise) return;
  }
  const quantizer::Cycles cycles{least_cycles(graph, state.precisions.narrow, context.target()),
                                 least_cycles(graph, DType::I16, context.target()), state.factors_for_8_bits};
  state.candidates = best_candidates(graph, layers, state.precisions, calibrated.pinned(), sensitivity, cycles,
                                     context.target(), state.recipe);
  state.chosen = knee_of(state.candidates, ambition(state), state.recipe);
  if (!state.candidates.empty()) state.precisions = state.candidates[state.chosen].precisions;
}

}  // namespace circlet
