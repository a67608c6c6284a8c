#include "passes/quantize/quantize.h"

#include <algorithm>

#include "ir/build/ports.h"
#include "ir/ops/window.h"
#include "passes/quantize/calibrated.h"
#include "quantize/kernels.h"
#include "quantize/materialize.h"
#include "quantize/measure.h"
#include "quantize/precision/equalization.h"
#include "quantize/precision/layer_config.h"
#include "quantize/precision/loud_units.h"
#include "quantize/solve.h"
#include "quantize/weights/weights_only.h"
#include "target/legality.h"

namespace circlet {
namespace {

QuantizationState& state_of(const PassContext& context) {
  require<UsageError>(context.quantization->float_model != nullptr, "the pass begin_quantization must come first");
  return *context.quantization;
}

DType requested_type(const PassContext& context) {
  if (!context.options().quantize) fail<UsageError>("it needs --quantize");
  return *context.options().quantize;
}

quantizer::Precisions requested_precisions(const Model& model, const PassContext& context) {
  return quantizer::uniform_precisions(model.main(), requested_type(context), context.target(),
                                       context.quantization->recipe.precision.max_int16_share > 0);
}

bool is_left_to_quantize(const Node* node) {
  return quantizer::is_float_computation(*node) && node->op != Op::Quantize && node->op != Op::Dequantize;
}

quantizer::EqualizationGoal equalization_goal(const PassContext& context) {
  const QuantizationState& state = *context.quantization;
  const DType dtype = requested_type(context);
  const auto formats = quantizer::layer_formats(context.target(), Op::FullyConnected, dtype);
  const int64_t weight_bits = formats.empty() ? 8 : bit_width(formats[0].weights.dtype);
  const double codes = dtype == DType::I16 ? INT16_MAX / state.recipe.ranges.wide_headroom : UINT8_MAX;
  const bool has_narrow_tables =
      dtype == DType::I16 ? !context.target().takes_quantized(Op::Gather, dtype) : state.mixes_precisions();
  return {{codes, std::ldexp(1, static_cast<int>(weight_bits) - 1) - 1},
          state.layers_need_more,
          has_narrow_tables,
          !state.narrow_noise || state.layers_need_more};
}

/// --input_type and --output_type come after the plan.
void require_states_alike(const Graph& graph, const quantizer::States& states) {
  const std::vector<Output> inputs = ports_of(graph, PortKind::Input);
  for (const auto& [output, input] : states) {
    const Type &given = std::ranges::find(graph.outputs(), output, &Output::name)->value->type,
               &taken = std::ranges::find(inputs, input, &Output::name)->value->type;
    require(given.dtype == taken.dtype && same_quantization(given, taken),
            "--state: output {} would be {}, but input {} {}: give both one type with --input_type and --output_type",
            quote(output), given, quote(input), taken);
  }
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
      const std::vector<const Node*> nodes = model.main().nodes();
      require<Unsupported>(std::ranges::none_of(nodes, &Node::is_quantized) ||
                               (options.samples && std::ranges::any_of(nodes, is_left_to_quantize)),
                           "the model is quantized already: give the float one");
      quantizer::require_activation_type(context.target(), *options.quantize);
    });
  }
  state.has_goal = state.goal || options.min_sqnr;
  state.float_model = std::make_shared<const Model>(model.clone());
  quantizer::keep_names_unique(model);
  return true;
}

bool calibrate(Model& model, PassContext& context) {
  QuantizationState& state = state_of(context);
  const SampleSource& samples = context.options().samples;
  if (samples) state.samples = quantizer::split_samples(model, samples, state.recipe);
  update_statistics(model, context);
  for (const auto& [name, range] : state.recorded_ranges) {
    state.statistics.tensors[name].range = quantizer::RangeObserver(range);
    state.statistics.tensors[name].is_recorded = true;
  }
  state.precisions = requested_precisions(model, context);
  if (!samples || requested_type(context) == DType::I16 || !state.precisions.may_widen) return false;
  update_precisions(model, context);
  const Calibrated calibrated(model, context);
  const auto noise_of = [&](const std::vector<const Node*>& operators) {
    return joint_noise(operators, {}, state.precisions, calibrated.sensitivity(state.precisions.narrow));
  };
  std::vector<const Node*> operators = model.main().nodes();
  const double tolerable = state.recipe.precision.tolerable_noise;
  state.narrow_noise = noise_of(operators);
  std::erase_if(operators, [](const Node* node) { return !weights_spec(node->op); });
  state.layers_need_more = state.narrow_noise > tolerable && noise_of(operators) > tolerable;
  return false;
}

bool split_loud_units(Model& model, PassContext& context) {
  QuantizationState& state = state_of(context);
  return state.layers_need_more && context.target().costs &&
         split_loud_units(model.main(), state.statistics, state.recipe);
}

bool equalize_channels(Model& model, PassContext& context) {
  QuantizationState& state = state_of(context);
  const quantizer::EqualizationGoal goal = equalization_goal(context);
  const bool has_moved_scales = equalize_across_layers(model.main(), state.statistics, goal, state.recipe);
  update_statistics(model, context);
  const size_t nodes_before = model.main().node_count();
  state.factors_for_8_bits =
      equalize_channels(model.main(), Calibrated(model, context).ranges, state.statistics, goal, state.recipe);
  return has_moved_scales || model.main().node_count() > nodes_before;
}

bool choose_precisions(Model& model, PassContext& context) {
  QuantizationState& state = state_of(context);
  const std::string& config = context.options().config;
  state.precisions = requested_precisions(model, context);
  if (!config.empty()) {
    for (const Node* node : quantizer::apply_layer_config(config, model.main(), requested_type(context),
                                                          context.target(), state.precisions, context.host()))
      state.pinned.insert(node->output()->name);
  }
  update_precisions(model, context);
  if (state.samples.count > 0 && state.precisions.may_widen) search_precisions(model, context);
  return false;
}

bool remove_idle_factors(Model& model, PassContext& context) {
  QuantizationState& state = state_of(context);
  return remove_idle_factors(model.main(), state.factors_for_8_bits, state.precisions, state.statistics);
}

bool quantize_activations(Model& model, PassContext& context) {
  using namespace quantizer;
  const QuantizationState& state = state_of(context);
  update_precisions(model, context);
  update_statistics(model, context, {.layers = layers_of_few_bits(model.main(), state.precisions, context.target())});
  update_precisions(model, context);

  const ScaleGroups groups = annotate(model, context.options().state, state.precisions);
  const Plan plan = solve(model, groups, state.statistics, state.precisions, context.target(), state.recipe);
  model = materialize(model, plan, context.target());
  return true;
}

bool measure_quantization(Model& model, PassContext& context) {
  QuantizationState& state = state_of(context);
  require_states_alike(model.main(), context.options().state);
  if (state.samples.count > 0)
    state.error =
        quantizer::measure(*state.float_model, model, state.samples.held_out, context.options().state, context.host());
  return false;
}

bool quantize_weights(Model& model, PassContext& context) {
  using namespace quantizer;
  const Recipe& recipe = state_of(context).recipe;
  const PipelineOptions& options = context.options();
  if (!options.weights) fail<UsageError>("it needs --weights");
  if (context.dynamic_decoder) keep_names_unique(*context.dynamic_decoder);
  const Model& observed = context.dynamic_decoder ? *context.dynamic_decoder : model;
  Statistics seen;
  std::vector<const Node*> dense = observed.main().nodes();
  std::erase_if(
      dense, [](const Node* node) { return node->op == Op::DepthwiseConv2D || is_grouped_convolution(node->view()); });
  if (options.samples && options.weights != DType::F16)
    seen = observe(observed, options.samples, recipe, {.ranges = false, .layers = dense}, {}, context.host());
  const auto [plan, notices] = solve_weights(model, *options.weights, moments_by_weights(observed.main(), seen),
                                             context.target(), recipe, context.host());
  model = materialize(model, plan, context.target());
  for (const std::string& notice : notices) context.notify(notice);
  return true;
}

}  // namespace circlet
