#include "passes/quantize/quantize.h"

#include <algorithm>

#include "ir/build/ports.h"
#include "ir/ops/window.h"
#include "passes/forms/choice.h"
#include "passes/quantize/calibrated.h"
#include "quantize/kernels.h"
#include "quantize/materialize.h"
#include "quantize/measure.h"
#include "quantize/precision/equalization.h"
#include "quantize/precision/layer_config.h"
#include "quantize/precision/loud_units.h"
#include "quantize/solve.h"
#include "support/text.h"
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

/// The moments are gathered with the ranges, which saves a pass over the samples.
void observe_with_moments(const Model& model, PassContext& context) {
  update_statistics(
      model, context,
      {.layers = layers_of_few_bits(model.main(), requested_precisions(model, context), context.target())});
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

void record_requested_states(Model& model, const PipelineOptions& options) {
  const auto port_named = [&](PortKind kind, const std::string& name) -> const Type& {
    const std::vector<Output> ports = ports_of(model.main(), kind);
    std::vector<std::string_view> known;
    for (const Output& port : ports) {
      if (known.emplace_back(port.name) == name) return port.value->type;
    }
    fail("--state: the model has no {} {}{}", kind == PortKind::Input ? "input" : "output", quote(name),
         did_you_mean(name, known));
  };
  if (options.state.empty()) return;
  require<UsageError>(!options.kv_cache, "--state does not go with --kv_cache, which finds the caches itself");
  States states = states_of(model);
  for (const auto& [output, input] : options.state) {
    const Type &given = port_named(PortKind::Output, output), &taken = port_named(PortKind::Input, input);
    require(given.dtype == taken.dtype && may_equal(given.shape, taken.shape),
            "--state: output {} is {}, but input {} is {}", quote(output), given, quote(input), taken);
    if (std::ranges::count(states.pairs, State{output, input}) == 0) states.pairs.push_back({output, input});
  }
  record_states(model, states);
}

/// --input_type and --output_type come after the plan.
void require_states_alike(const Model& model) {
  for (const auto& [output, input, axis] : states_of(model).pairs) {
    for (const Graph& graph : model.graphs) {
      const Value *given = output_named(graph, output), *taken = input_named(graph, input);
      if (!given || !taken) continue;
      const bool is_alike = given->type.dtype == taken->type.dtype && same_quantization(given->type, taken->type);
      require<Unsupported>(is_alike || !axis,
                           "--quantize: cache {} would be {}, but its new rows {}: it needs a target that reads it in "
                           "integers, and one type for both ports. Otherwise use --weights",
                           quote(input), taken->type, given->type);
      require(is_alike,
              "--state: output {} would be {}, but input {} {}: give both one type with --input_type and --output_type",
              quote(output), given->type, quote(input), taken->type);
    }
  }
}

/// The two types of 8 bits hold the same values, so the caches get the one that the target computes in.
std::optional<DType> cache_type(PassContext& context) {
  const std::optional<DType> asked = context.options().cache_type;
  if (!asked) return std::nullopt;
  std::vector<DType> dtypes = quantizer::activation_types(context.target());
  std::erase_if(dtypes, [&](DType each) { return bit_width(each) != bit_width(*asked); });
  if (dtypes.empty()) in_context("--cache_type", [&] { quantizer::require_activation_type(context.target(), *asked); });
  if (std::ranges::count(dtypes, *asked) > 0) return asked;
  context.notify(fmt::format("the caches are {}, since the target does not compute in {}", long_name(dtypes.at(0)),
                             long_name(*asked)));
  return dtypes[0];
}

void report_wider_weights(const Model& model, DType asked, PassContext& context) {
  const auto is_wider = [&](const Node* node) {
    return weights_spec(node->op) && node->inputs[weights_operand(node->op)]->type.dtype != asked;
  };
  if (const auto count = std::ranges::count_if(model.main().nodes(), is_wider); count > 0) {
    context.notify(
        fmt::format("{} layers have no weights of {}, which the target lacks for their operator or their precision",
                    count, long_name(asked)));
  }
}

}  // namespace

bool begin_quantization(Model& model, PassContext& context) {
  const PipelineOptions& options = context.options();
  QuantizationState& state = *context.quantization;
  const bool cuts_later = options.quantize && options.kv_cache;
  if (context.target().needs_static_shapes && !cuts_later) require_static_inputs(context.target(), model);
  if (options.quantize) {
    require<UsageError>(options.samples || !state.recorded_ranges.empty(),
                        "--quantize needs samples of the model's real inputs: give them with --calibration");
    in_context("--quantize", [&] {
      const std::vector<const Node*> nodes = model.main().nodes();
      require<Unsupported>(std::ranges::none_of(nodes, &Node::is_quantized) ||
                               (options.samples && std::ranges::any_of(nodes, is_left_to_quantize)),
                           "the model is quantized already: give the float one");
      require<Unsupported>(options.kv_cache || decoder_steps(model).size() <= 1,
                           "the steps of a decoder are calibrated together: give the exported one, with --kv_cache");
      quantizer::require_activation_type(context.target(), *options.quantize);
    });
    record_requested_states(model, options);
  }
  state.has_goal = state.goal || options.min_sqnr;
  state.float_model = std::make_shared<const Model>(model.clone());
  quantizer::keep_names_unique(model);
  if (cuts_later) begin_decoder_quantization(model, context);
  return true;
}

bool calibrate(Model& model, PassContext& context) {
  QuantizationState& state = state_of(context);
  const SampleSource& samples = context.options().samples;
  if (samples) state.samples = quantizer::split_samples(model, samples, state.recipe);
  observe_with_moments(model, context);
  for (const auto& [name, range] : state.recorded_ranges) {
    state.statistics.tensors[name].range = quantizer::RangeObserver(range);
    state.statistics.tensors[name].is_recorded = true;
  }
  state.precisions = requested_precisions(model, context);
  if (!samples || requested_type(context) == DType::I16 || !state.precisions.may_widen) return false;
  update_precisions(model, context);
  const Calibrated calibrated(model, context);
  const std::vector<const Node*> operators = model.main().nodes();
  std::vector<const Node*> layers = operators;
  std::erase_if(layers, [](const Node* node) { return !weights_spec(node->op); });
  const std::vector<double> noises = calibrated.sensitivity(state.precisions.narrow)(
      {in_narrow(operators, state.precisions), in_narrow(layers, state.precisions)});
  state.narrow_noise = noises[0];
  state.layers_need_more = std::ranges::min(noises) > state.recipe.precision.tolerable_noise;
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
  observe_with_moments(model, context);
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
  QuantizationState& state = state_of(context);
  update_precisions(model, context);
  Wanted wanted;
  for (const Graph& graph : model.graphs)
    wanted.layers = concatenated(wanted.layers, layers_of_few_bits(graph, state.precisions, context.target()));
  update_statistics(model, context, wanted);
  update_precisions(model, context);
  state.precisions.caches = cache_type(context);

  const ScaleGroups groups = annotate(model, state.precisions);
  const Plan plan = solve(model, groups, state.statistics, state.precisions, context.target(), state.recipe);
  model = materialize(model, plan, context.target());
  state.statistics.moments = {};
  if (const std::optional<DType> weights = context.options().weights) report_wider_weights(model, *weights, context);
  return true;
}

bool measure_quantization(Model& model, PassContext& context) {
  QuantizationState& state = state_of(context);
  require_states_alike(model);
  const std::vector<DataSet>& samples = state.samples.held_out;
  if (state.samples.count > 0) {
    state.error = state.float_steps ? quantizer::measure_decoder(*state.float_model, state.float_steps.get(), model,
                                                                 samples, context.host())
                                    : quantizer::measure(*state.float_model, model, samples, context.host());
  }
  return false;
}

}  // namespace circlet
