// The order of the passes in registry.cpp. It never varies, so the order of the flags does not matter.
#include "passes/pipelines.h"

#include <map>

#include "ir/metadata/encoder.h"
#include "ir/text/printer.h"
#include "passes/legalize/advice.h"
#include "passes/norms/plan.h"
#include "passes/one_compat/flags.h"
#include "passes/qdq/qdq.h"
#include "passes/quantize/quantize.h"
#include "passes/registry.h"
#include "target/legality.h"

namespace circlet {
namespace {

/// A pass by its name, and whether to run it.
struct PassChoice {
  // NOLINTNEXTLINE(google-explicit-constructor)
  PassChoice(const char* name, bool is_wanted = true) : name(name), is_wanted(is_wanted) {}
  std::string_view name;
  bool is_wanted;
};

using PassChoices = std::vector<PassChoice>;

class PipelineBuilder {
 public:
  explicit PipelineBuilder(const PassContext& context) : context_(context) {}

  void phase(std::string_view name) { phases.push_back({name, {}}); }
  /// Adds a stage that runs to a fixed point.
  void repeat(const PassChoices& passes, bool is_wanted = true, bool (*applies_to)(const Graph&) = nullptr) {
    if (is_wanted) phases.back().stages.push_back({create(passes), Stage::Repeat::ToFixedPoint, applies_to});
  }
  void once(const PassChoices& passes) { phases.back().stages.push_back({create(passes), Stage::Repeat::Once}); }

  /// A pass that runs only for a target that names it.
  PassChoice if_target_wants(const char* name) const {
    return {name, context_.has_target() && context_.target().wants(name)};
  }

  std::vector<Phase> phases;

 private:
  std::vector<Pass> create(const PassChoices& choices) {
    std::vector<Pass> passes;
    for (const auto& [name, is_wanted] : choices) {
      if (!is_wanted) continue;
      if (!created_.contains(name)) created_[name] = create_pass(name, context_);
      passes.push_back(created_[name]);
    }
    return passes;
  }

  const PassContext& context_;
  std::map<std::string_view, Pass> created_;
};

PassChoices layout_passes() { return {"assign_layouts", "cancel_transposes", "cse", "fold_channel_gathers"}; }

/// The stages after which each normalization is one NORM.
void add_recognition(PipelineBuilder& p, bool fuses_qdq) {
  p.repeat({"resolve_onnx_quantization"}, true, has_onnx_quantization);
  p.repeat({"split_activations"});
  p.repeat({"canonicalize", "cse"});
  p.repeat({"make_quantization_signed", "cse"}, fuses_qdq, has_dequantize);
  p.repeat({"prepare_qdq"}, fuses_qdq, has_dequantize);
  p.repeat({"fuse_qdq", "fold", "cse"}, fuses_qdq, has_dequantize);
  p.repeat({"simplify_float_remainder", "fold", "cse"}, fuses_qdq, has_dequantize);
  p.repeat({"recognize_norms", "canonicalize", "cse"});
}

void add_qdq_norms(PipelineBuilder& p, const PipelineOptions& options, const NormPlan& norms) {
  p.repeat({"fuse_qdq_norms", "fold", "cse"},
           options.optimizes() && options.target && norms.is_for_a_runtime() && !options.calibrates(), has_dequantize);
}

void add_optimizations(PipelineBuilder& p, const PipelineOptions& options, const NormPlan& norms) {
  const PassChoices simplifying{"simplify", "canonicalize", "cse", "recognize_norms"};
  p.repeat(simplifying, options.optimizes());
  // A norm's scale would widen the range of the weights that share a block. An export holds a tied table twice.
  const bool rounds_weights_alone = options.weights.value_or(DType::F16) != DType::F16 && !options.quantize;
  p.once({{"deduplicate_constants", rounds_weights_alone || (options.kv_cache && options.quantize)}});
  p.repeat({"recognize_attention", "cse"}, options.kv_cache && options.optimizes());
  if (options.kv_cache && !options.quantize) {
    // The weights take their last values before this, so that those of all graphs are one, and can be calibrated.
    p.repeat({"fold_norm_parameters"}, !rounds_weights_alone);
    p.repeat({p.if_target_wants("merge_sibling_layers")}, options.weights.has_value());
    p.once({"fix_kv_cache", "report_copied_caches"});
    p.repeat(simplifying, options.optimizes());
    // Cutting has lowered the attention of the steps, but not that of an encoder.
    p.once({"lower_attention", "lower_rope", "cse", "tabulate_positions"});
    p.repeat(simplifying, options.optimizes());
    p.repeat({p.if_target_wants("fuse_rope")});
  }
  // Each opens the way for the other: a batch norm meets its convolution once the TRANSPOSE between them is gone.
  p.repeat(concatenated(layout_passes(), options.optimizes() ? simplifying : PassChoices()), options.assigns_layouts());
  p.repeat({"fold_norm_parameters"}, !rounds_weights_alone);
  p.repeat({"interleave_group_norms"}, norms.interleaves_groups());
  add_qdq_norms(p, options, norms);
}

void add_norm_lowering(PipelineBuilder& p, const char* lowering, const PipelineOptions& options,
                       const NormPlan& norms) {
  p.repeat({lowering, "fold", "cse"});
  p.repeat(layout_passes(), options.assigns_layouts() && norms.is_for_a_runtime());
}

/// They come after our own optimizations, which could undo them.
void add_one_flags(PipelineBuilder& p, const PipelineOptions& options) {
  const PassChoices simplifying{"dce",
                                "one_simplify",
                                {"deduplicate_constants", selects(options, "deduplicate_constants")},
                                {"cse", selects(options, "cse")}};
  // The first stage gives layers their scales and shifts while those are still what they were.
  p.repeat(simplifying);
  p.repeat(concatenated(simplifying, {"one_substitute"}));
  p.repeat({"one_fuse_activations"});
}

/// Whether passes may bring the graph into their own forms. Otherwise it stays as it was read, but for what a flag or
/// the target demands.
bool canonicalizes(const PassContext& context) {
  const PipelineOptions& options = context.options();
  return options.optimizes() || (NormPlan(context).demands_a_form() && !options.has_only_recorded_ranges()) ||
         options.names_a_norm_form() || options.names_a_layout() || options.kv_cache || options.calibrates();
}

bool narrows_integers(const PassContext& context) {
  return context.options().narrows_ports() || (context.has_target() && !context.target().port_types.has({DType::I64}));
}

bool has_quantized_constant(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node* node) {
    return std::ranges::any_of(node->inputs,
                               [](const Value* operand) { return operand && is_quantized_constant(*operand); });
  });
}

bool has_quantized_operator(const Graph& graph) { return std::ranges::any_of(graph.nodes(), &Node::is_quantized); }

/// The stages that may add arithmetic. A lossy request needs them before it rounds, since new tensors need ranges and
/// rounded weights cannot be cut or moved as freely.
void add_legalization(PipelineBuilder& p, const PassContext& context) {
  const PipelineOptions& options = context.options();
  const bool has_target = context.has_target();
  const PassChoices legalizing{"cast_before_moving", "legalize", {"cse", options.optimizes()}};
  p.once({{"narrow_arithmetic", narrows_integers(context)}});
  // Before infinities are restored, since the arithmetic of a route may clamp infinities too.
  p.repeat({"route_missing_operators"}, has_target);
  // Integers hold no infinity.
  p.once({{"restore_infinities", has_target && !options.quantize}, p.if_target_wants("give_if_an_argument")});
  for (int round = 0; round < 2 && has_target; ++round) {
    // The second round is for what the first has made of blocks.
    p.repeat({"use_stored_weights"}, true, has_quantized_constant);
    p.repeat({"dequantize_blocks"}, round == 0, has_quantized_constant);
  }
  p.repeat(legalizing, has_target);
  p.repeat(concatenated({"avoid_fallbacks"}, legalizing), has_target && !context.target().tools.empty());
  // Lowering a rank merges axes, so the tiles of one round may be too long again. That need not end, hence a fixed
  // count.
  for (int round = 0; round < 3 && has_target && context.target().limits_dimensions(); ++round) {
    p.repeat({"factor_long_dimensions", "fold"});
    p.once({"tile_long_dimensions"});
    p.repeat(concatenated({"fold"}, legalizing));
  }
  p.repeat({"fuse_activations"}, canonicalizes(context));
  p.repeat(concatenated({"optimize_for_onert"}, legalizing), options.optimizes() && !options.is_lossy() &&
                                                                 p.if_target_wants("optimize_for_onert").is_wanted &&
                                                                 !context.target().limits_dimensions());
}

void add_prepare(PipelineBuilder& p, const PassContext& context) {
  const PipelineOptions& options = context.options();
  p.phase("prepare");
  p.repeat({"split_grouped_convolutions"}, context.has_target() && !context.target().takes_grouped_convolutions);
  p.once({"make_ports_channels_last",
          {"narrow_ports", narrows_integers(context)},
          "pin_signature_tensors",
          {"replace_masks", options.mask_value.has_value()}});
  p.repeat({"one_resolve"}, canonicalizes(context) && selects(options));
  // The quantizer reads the scales of a partly quantized model itself.
  p.repeat({"resolve_onnx_quantization"}, options.calibrates(), has_onnx_quantization);
  p.repeat({"fold", "dequantize_weights"}, options.calibrates());
  if (canonicalizes(context)) add_recognition(p, options.optimizes() && !options.calibrates());
}

void add_optimize(PipelineBuilder& p, const PassContext& context) {
  const PipelineOptions& options = context.options();
  const NormPlan norms(context);
  p.phase("optimize");
  if (canonicalizes(context)) add_optimizations(p, options, norms);
  if (canonicalizes(context) && !options.calibrates()) add_norm_lowering(p, "lower_norms", options, norms);
  p.repeat({"lower_norms"}, !canonicalizes(context));
  // The norms that stay float have gained RESHAPEs, which can move integers.
  add_qdq_norms(p, options, norms);
  if (selects(options)) add_one_flags(p, options);
  p.repeat({"one_default"});
  p.once({{"fold_preprocessing", options.optimizes() && options.calibrates()}});
  p.repeat({p.if_target_wants("merge_strided_pixels")}, options.optimizes() && options.quantize);
  p.repeat({"choose_layer_forms", "fold"}, options.optimizes() && options.calibrates());
  p.once({{"rotate_residual_streams",
           options.calibrates() && options.rotate != "never" && (options.optimizes() || options.rotate == "always")}});
  // Sums of weights would no longer fit the few bits that they are stored in.
  p.repeat({p.if_target_wants("fuse_upsampling")},
           options.optimizes() && !options.is_lossy() && !context.keeps_half_weights);
  if (options.is_lossy() && !options.calibrates()) add_legalization(p, context);
}

/// The part of the phase that ends in a precision for each operator.
void add_calibration(PipelineBuilder& p, const Model& model, const PassContext& context) {
  const bool calibrates = context.options().calibrates();
  p.phase("quantize");
  // A CAST from int64 would have no integer kernel, and would stay in float.
  const bool lacks_int64 = narrows_integers(context) && !context.target().takes(Op::Cast, DType::I64);
  // The integers of a decoder alone become tables.
  const bool keeps_integers = !context.options().kv_cache || encoder_graph(model);
  p.once({"begin_quantization", {"narrow_arithmetic", calibrates && lacks_int64 && keeps_integers}});
  p.repeat({"respell_for_integers", "fuse_activations"}, calibrates);
  p.once({"make_finite",
          "calibrate",
          {"split_loud_units", calibrates},
          {"equalize_channels", calibrates},
          "choose_precisions"});
  p.once({"narrow_tables"});
}

/// The pieces of a norm get their ranges from whole texts. No pass that changes weights follows, since the steps share
/// them.
void add_decoder_steps(PipelineBuilder& p) {
  p.repeat({"lower_primitive_norms", "lower_attention", "lower_rope", "fold", "cse"});
  p.once({"cut_calibrated_decoder", "report_copied_caches"});
  p.repeat({"drop_token_guard", "simplify_movement", "cse"});
  p.once({"tabulate_positions"});
  p.repeat({"simplify_movement", "cse"});
  p.once({"inherit_precisions", "tile_attention", "inherit_precisions"});
}

void add_quantize(PipelineBuilder& p, const PassContext& context) {
  const PipelineOptions& options = context.options();
  p.phase("quantize");
  if (!options.quantize) return p.once({"begin_quantization", "quantize_weights"});
  if (options.calibrates()) {
    p.once({"remove_idle_factors"});
    if (options.kv_cache) add_decoder_steps(p);
    add_norm_lowering(p, "lower_norms_for_integers", options, NormPlan(context));
    p.once({"centre_outliers", "refine_narrow_products"});
    p.repeat({"inherit_precisions", "merge_factors", "choose_float_forms"}, options.optimizes());
    p.once({"add_residual_layers"});
    p.repeat({"decompose_for_integers"});
    add_legalization(p, context);
    p.repeat({"decompose_for_integers", "legalize"});
  }
  p.once({"quantize_activations"});
}

void add_legalize(PipelineBuilder& p, const PassContext& context) {
  const PipelineOptions& options = context.options();
  p.phase("legalize");
  if (!options.is_lossy()) add_legalization(p, context);
  const bool sets_ports = options.quantize || !options.input_type.empty() || !options.output_type.empty();
  p.repeat({"decompose_float_remainder"}, options.quantize.has_value());
  p.once({{"store_half_weights", context.keeps_half_weights && !options.weights}, {"set_port_types", sets_ports}});
  p.repeat({"use_stored_weights", "move_for_tools", "legalize", {"cse", options.is_lossy() && options.optimizes()}},
           context.has_target() && (sets_ports || options.weights.value_or(DType::F16) != DType::F16));
  const bool chooses_forms = options.optimizes() && context.has_target() && context.target().costs;
  p.repeat({"tile_for_fast_memory"}, chooses_forms, has_quantized_constant);
  p.repeat({"choose_integer_forms", "fold", "deduplicate_constants"}, chooses_forms, has_quantized_constant);
  // A float model is yet to be quantized. The second stage is for the pieces that only the runtime takes.
  for (const char* pass : {"legalize_for_cpu", "legalize"})
    p.repeat({pass}, context.has_target() && context.target().cpu_runtime, has_quantized_operator);
  p.once({{"measure_quantization", options.quantize.has_value()},
          {"adopt_litert_lm_ports", context.has_target() && context.target().has_litert_lm_ports}});
}

void add_finalize(PipelineBuilder& p, const PassContext& context) {
  const bool has_target = context.has_target();
  p.phase("finalize");
  p.once({p.if_target_wants("cast_float16_outputs"), {"scale_whole_number_inputs", has_target}});
  p.repeat({"separate_outputs",
            {"protect_outputs", has_target},
            {"protect_arguments", has_target},
            p.if_target_wants("defer_shapes"),
            {"order_nodes", canonicalizes(context)}});
  p.once({{"order_for_memory", context.options().quantize.has_value()}});
  // A file without a target may run on LiteRT, and any rewrite can bring about what that overwrites.
  p.repeat({"copy_shared_operands"}, has_target ? p.if_target_wants("copy_shared_operands").is_wanted
                                                : canonicalizes(context) || selects(context.options()));
  p.once({"unpin_signature_tensors",
          {"squeeze_to_scalars", has_target},
          {"report_fallbacks", has_target},
          p.if_target_wants("report_extreme_constants"),
          {"report_float_operators", has_target},
          {"report_cpu_operators", has_target},
          p.if_target_wants("report_slow_convolutions")});
}

void run_phases(const std::vector<Phase>& phases, Model& model, PassContext& context,
                const PassObserver& observer = {}) {
  for (const Phase& phase : phases) run_phase(phase, model, context, observer);
}

bool widens_half_weights(const Node* node) {
  return node->op == Op::Dequantize && node->inputs[0]->constant && node->inputs[0]->type.dtype == DType::F16;
}

bool is_execution_plan(const Metadata& entry) { return entry.name == "ONE_execution_plan_table"; }

/// The phases that come before any rounding.
PipelineBuilder start_of_pipeline(const Model& model, PassContext& context) {
  context.keeps_half_weights =
      (model.had_half_weights || std::ranges::any_of(model.main().nodes(), widens_half_weights)) &&
      context.has_target() && !context.options().quantize && reads_half_weights(context.target());
  PipelineBuilder p(context);
  add_prepare(p, context);
  add_optimize(p, context);
  return p;
}

/// What is done for the sake of 8 bits only costs where hardly any are left. So that is started again, as for int16.
void run_until_precisions(Model& model, PassContext& context, const PassObserver& observer) {
  std::optional<Model> source = context.options().calibrates() ? std::optional(model.clone()) : std::nullopt;
  PipelineBuilder p = start_of_pipeline(model, context);
  if (context.options().quantize) add_calibration(p, model, context);
  run_phases(p.phases, model, context, observer);
  if (!source || !gains_nothing_from_8_bits(model, context)) return;
  PipelineOptions wide = context.options();
  wide.quantize = DType::I16;
  context.restart(std::move(wide));
  context.notify("the few layers that could keep 8 bits would save no time, so the model is quantized as for int16");
  run_until_precisions(model = std::move(*source), context, observer);
}

}  // namespace

void optimize(Model& model, PassContext& context, const PassObserver& observer) {
  const PipelineOptions& options = context.options();
  require_one_flags_supported(options, model);
  // ONE's execution plan holds only for the graph that it was made for.
  const std::string planned = std::ranges::any_of(model.metadata, is_execution_plan) ? to_text(model.main()) : "";
  const Advice advice(model);
  run_until_precisions(model, context, observer);
  const auto finish = [&] {
    PipelineBuilder rest(context);
    if (options.is_lossy()) add_quantize(rest, context);
    add_legalize(rest, context);
    add_finalize(rest, context);
    run_phases(rest.phases, model, context, observer);
  };
  options.quantize ? quantize_until_it_holds(model, context, finish) : finish();
  if (!planned.empty() && to_text(model.main()) != planned) std::erase_if(model.metadata, is_execution_plan);
  if (!context.has_target()) return;
  const Target& target = context.final_target();
  require_legal(target, model, [&](const Node& node) { return advice(target, node, context.remarks); });
}

Remarks optimize(Model& model, const PipelineOptions& options, const PassObserver& observer, const Host& host) {
  PassContext context(options, host);
  optimize(model, context, observer);
  return std::move(context.remarks);
}

void optimize_until_quantization(Model& model, const PipelineOptions& options, const PassObserver& observer) {
  PassContext context(options);
  run_phases(start_of_pipeline(model, context).phases, model, context, observer);
}

void to_channels_first(Model& model) {
  PassContext context({.O1 = true});
  PipelineBuilder p(context);
  p.phase("export");
  // Folding widens them.
  const bool had_halves = std::ranges::any_of(model.main().nodes(), widens_half_weights);
  p.repeat({"flatten_channels_first"});
  p.repeat({"pin_channels_first"});
  const PassChoices layouts{"merge_transposes", "cse", "assign_layouts"};
  p.repeat(layouts);
  p.repeat(concatenated({"pin_softmax_axes"}, layouts));
  p.once({{"store_half_weights", had_halves}});
  run_phases(p.phases, model, context);
}

Remarks run_passes(Model& model, const std::vector<std::string>& names, const PipelineOptions& options,
                   const PassObserver& observer) {
  PassContext context(options);
  Stage stage{.repeat = Stage::Repeat::Once};
  for (const std::string& name : names) stage.passes.push_back(create_pass(name, context));
  run_phase({"custom", {stage}}, model, context, observer);
  return std::move(context.remarks);
}

void recognize_norms(Model& model) {
  PassContext context({.O1 = true});
  PipelineBuilder p(context);
  p.phase("prepare");
  add_recognition(p, false);
  run_phases(p.phases, model, context);
}

void resolve_onnx_quantization(Model& model) {
  if (std::ranges::any_of(model.graphs, has_onnx_quantization))
    run_passes(model, {"resolve_onnx_quantization", "resolve_onnx_quantization", "dce"}, {});
}

void fuse_for_running(Model& model) {
  PassContext context({.O1 = true, .keep_norms = true});
  PipelineBuilder p(context);
  p.phase("fuse");
  p.repeat({"split_grouped_convolutions"});
  add_recognition(p, false);
  // The form for NPUs is a NORM between TRANSPOSEs, which meets its scale and shift once those are gone.
  p.repeat(concatenated(layout_passes(), {"recognize_norms"}));
  p.repeat({"fuse_for_interpreter"});
  p.repeat({"fuse_activations"});
  run_phases(p.phases, model, context);
}

}  // namespace circlet
