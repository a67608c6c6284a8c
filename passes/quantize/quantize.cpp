#include "passes/quantize/quantize.h"

#include <algorithm>

#include "ir/analysis/constants.h"
#include "passes/legalize/masks.h"
#include "passes/norms/norms.h"
#include "passes/quantize/state.h"
#include "quantize/calibration/samples.h"
#include "quantize/kernels.h"
#include "quantize/materialize.h"
#include "quantize/precision/choice.h"
#include "quantize/precision/equalization.h"
#include "quantize/precision/layer_config.h"
#include "quantize/solve.h"
#include "quantize/weights/weights_only.h"
#include "target/legality.h"

namespace circlet {
namespace {

QuantizationState& state_of(const PassContext& context) {
  require<UsageError>(context.quantization->float_model.has_value(), "the pass begin_quantization must come first");
  return *context.quantization;
}

DType requested_type(const PassContext& context) {
  if (!context.options().quantize) fail<UsageError>("it needs --quantize");
  return *context.options().quantize;
}

/// Whether it is x != x, or its opposite as `NOT(x == x)`.
bool tests_for_nan(const Value& condition) {
  const Node* test = condition.producer;
  const bool is_negated = test && test->op == Op::LogicalNot;
  if (is_negated) test = test->inputs[0]->producer;
  return test && test->op == (is_negated ? Op::Equal : Op::NotEqual) && test->inputs[0] == test->inputs[1];
}

/// The ranges of a model as it stands, and what follows from them.
struct Calibrated {
  Calibrated(Model& model, const PassContext& context) : model(model), context(context) {}

  /// The squares inside a norm of primitives have twice the digits of its input, so 8 bits lose all of it.
  std::vector<double> operator()(const std::vector<quantizer::Part>& parts) const {
    const NormPlan norms(context);
    const auto is_ruined = [&](const Node* node) {
      return node->op == Op::Norm && is_lowered_to_primitives(*node, model.main(), norms);
    };
    std::vector<double> noises =
        noises_of(parts, model, ranges, state.precisions.narrow, state.kept_samples, state.recipe, context.host());
    for (size_t i = 0; i < parts.size(); ++i) noises[i] += std::ranges::any_of(parts[i], is_ruined) ? 1 : 0;
    return noises;
  }

  Model& model;
  const PassContext& context;
  const QuantizationState& state = *context.quantization;
  quantizer::ScaleGroups groups = quantizer::annotate(model);
  quantizer::Ranges ranges{model, groups, state.statistics, context.target(), state.recipe};
};

quantizer::Precisions requested_precisions(const Model& model, const PassContext& context) {
  return quantizer::uniform_precisions(model.main(), requested_type(context), context.target(),
                                       context.options().max_int16_share > 0);
}

}  // namespace

bool begin_quantization(Model& model, PassContext& context) {
  const PipelineOptions& options = context.options();
  QuantizationState& state = *context.quantization;
  if (context.target().needs_static_shapes) require_static_inputs(context.target(), model);
  if (options.quantize) {
    require<UsageError>(options.samples || !state.recorded_ranges.empty(),
                        "--quantize needs samples of the model's real inputs: give them with --calibration");
    in_context("--quantize", [&] {
      require<Unsupported>(std::ranges::none_of(model.main().nodes(), &Node::is_quantized),
                           "the model is quantized already: give the float one");
      quantizer::require_activation_type(context.target(), *options.quantize);
    });
  }
  state.float_model = model.clone();
  quantizer::keep_names_unique(model);
  return true;
}

bool make_finite(Model& model, PassContext& /*context*/) {
  Graph& graph = model.main();
  const bool has_masks = replace_masks_by(mildest_mask, graph);
  for (const Node* node : graph.nodes()) {
    const bool is_guard = (node->op == Op::SelectV2 || node->op == Op::Select) && tests_for_nan(*node->inputs[0]);
    if (is_guard && node->inputs[2]->type == node->output()->type) graph.replace(node->output(), node->inputs[2]);
  }
  return graph.eliminate_dead_code() || has_masks;
}

bool calibrate(Model& model, PassContext& context) {
  QuantizationState& state = state_of(context);
  const SampleSource& samples = context.options().samples;
  if (samples) {
    state.statistics = quantizer::observe(model, samples, state.recipe, {}, {}, context.host());
    state.kept_samples = quantizer::some_samples(model, samples, state.recipe.precision.kept_samples);
  }
  for (const auto& [name, range] : state.recorded_ranges) {
    state.statistics.tensors[name].range = quantizer::RangeObserver(range);
    state.statistics.tensors[name].is_recorded = true;
  }
  state.precisions = requested_precisions(model, context);
  if (!samples || requested_type(context) == DType::I16 || !state.precisions.may_widen) return false;
  const Calibrated sensitivity(model, context);
  state.mixes_precisions = !is_accurate_enough(model.main(), state.precisions, std::cref(sensitivity), state.recipe);
  return false;
}

bool equalize_channels(Model& model, PassContext& context) {
  QuantizationState& state = state_of(context);
  return state.mixes_precisions &&
         equalize_channels(model.main(), Calibrated(model, context).ranges, state.statistics, state.recipe);
}

bool choose_precisions(Model& model, PassContext& context) {
  QuantizationState& state = state_of(context);
  const std::string& config = context.options().config;
  state.precisions = requested_precisions(model, context);
  std::set<const Node*> pinned;
  if (!config.empty()) {
    pinned = quantizer::apply_layer_config(config, model.main(), requested_type(context), context.target(),
                                           state.precisions, context.host());
  }
  if (state.mixes_precisions) {
    const Calibrated sensitivity(model, context);
    state.precisions = widened_where_needed(model.main(), state.precisions, pinned, std::cref(sensitivity),
                                            context.target(), state.recipe);
  }
  state.config = layer_config_text(model.main(), state.precisions, context.target());
  return false;
}

bool quantize_activations(Model& model, PassContext& context) {
  using namespace quantizer;
  QuantizationState& state = state_of(context);
  const Target& target = context.target();
  const SampleSource& samples = context.options().samples;
  inherit_precisions(model.main(), state.precisions);
  const Wanted wanted{.layers = layers_of_few_bits(model.main(), state.precisions, target)};

  const ScaleGroups groups = annotate(model);
  Statistics seen = std::move(state.statistics);
  if (samples) seen = observe(model, samples, state.recipe, wanted, std::move(seen), context.host());
  const Plan plan = solve(model, groups, seen, state.precisions, target, state.recipe);
  model = materialize(model, plan, target);
  if (samples) state.error = measure(*state.float_model, model, state.kept_samples, context.host());
  return true;
}

bool quantize_weights(Model& model, PassContext& context) {
  using namespace quantizer;
  const Recipe& recipe = state_of(context).recipe;
  const PipelineOptions& options = context.options();
  if (!options.weights) fail<UsageError>("it needs --weights");
  if (context.dynamic_decoder) keep_names_unique(*context.dynamic_decoder);
  const Model& observed = context.dynamic_decoder ? *context.dynamic_decoder : model;
  Statistics seen;
  if (options.samples && options.weights != DType::F16)
    seen = observe(observed, options.samples, recipe, {.ranges = false, .layers = observed.main().nodes()}, {},
                   context.host());
  const auto [plan, notices] = solve_weights(model, *options.weights, moments_by_weights(observed.main(), seen),
                                             context.target(), recipe, context.host());
  model = materialize(model, plan, context.target());
  for (const std::string& notice : notices) context.notify(notice);
  return true;
}

}  // namespace circlet
