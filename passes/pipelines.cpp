// The order of the passes in registry.cpp. It never varies, so the order of the flags does not matter.
#include "passes/pipelines.h"

#include <map>

#include "ir/text/printer.h"
#include "passes/legalize/advice.h"
#include "passes/norms/plan.h"
#include "passes/one_compat/flags.h"
#include "passes/quantization/quantization.h"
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
    return {name, context_.has_target() && context_.target().workarounds.contains(name)};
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

void add_optimizations(PipelineBuilder& p, const PipelineOptions& options, const NormPlan& norms) {
  const PassChoices simplifying{"simplify", "canonicalize", "cse", "recognize_norms"};
  p.repeat(simplifying, options.optimizes());
  if (options.kv_cache) {
    // The weights take their last values before this, so that those of all graphs are one, and can be calibrated.
    p.repeat({"fold_norm_parameters"});
    p.repeat({p.if_target_wants("merge_sibling_layers")}, !options.weights.empty());
    p.once({"fix_kv_cache"});
    p.repeat(simplifying, options.optimizes());
    p.repeat({p.if_target_wants("fuse_rope")});
  }
  // Each opens the way for the other: a batch norm meets its convolution once the TRANSPOSE between them is gone.
  p.repeat(concatenated(layout_passes(), options.optimizes() ? simplifying : PassChoices()), options.assigns_layouts());
  p.repeat({"fold_norm_parameters"});
  p.repeat({"interleave_group_norms"}, norms.interleaves_groups());
  p.repeat({"lower_norms", "fold", "cse"});
  p.repeat(layout_passes(), options.assigns_layouts() && norms.is_for_a_runtime());
  p.repeat({"fuse_qdq_norms", "fold", "cse"}, options.optimizes() && norms.is_for_a_runtime(), has_dequantize);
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

/// Lowering a rank merges axes, so the tiles of one round may be too long again. That need not end, hence a fixed
/// count.
void add_dimension_limit(PipelineBuilder& p, const PassChoices& legalizing) {
  for (int round = 0; round < 3; ++round) {
    p.repeat({"factor_long_dimensions", "fold"});
    p.once({"tile_long_dimensions"});
    p.repeat(concatenated({"fold"}, legalizing));
  }
}

void run_phases(const std::vector<Phase>& phases, Model& model, PassContext& context, const PassObserver& observer = {},
                const Host& host = {}) {
  for (const Phase& phase : phases) run_phase(phase, model, context, observer, host);
}

bool has_quantized_constant(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node* node) {
    return std::ranges::any_of(node->inputs,
                               [](const Value* operand) { return operand && is_quantized_constant(*operand); });
  });
}

bool widens_half_weights(const Node* node) {
  return node->op == Op::Dequantize && node->inputs[0]->constant && node->inputs[0]->type.dtype == DType::F16;
}

bool is_execution_plan(const Metadata& entry) { return entry.name == "ONE_execution_plan_table"; }

}  // namespace

std::vector<Phase> compile_pipeline(const PassContext& context) {
  const PipelineOptions& options = context.options();
  const NormPlan norms(context);
  // Without these, the graph stays as it was read but for what a flag or the target demands.
  const bool canonicalizes = options.optimizes() || norms.demands_a_form() || options.names_a_norm_form() ||
                             options.names_a_layout() || options.kv_cache;
  const bool has_target = context.has_target();
  const bool narrows = options.narrows_ports() || (has_target && !context.target().port_types.has({DType::I64}));
  const PassChoices legalizing{"cast_before_moving", "legalize", {"cse", options.optimizes()}};
  PipelineBuilder p(context);

  p.phase("prepare");
  p.repeat({"split_grouped_convolutions"}, has_target && !context.target().takes_grouped_convolutions);
  p.once({"make_ports_channels_last",
          {"narrow_ports", narrows},
          "pin_signature_tensors",
          {"replace_masks", options.mask_value.has_value()}});
  p.repeat({"one_resolve"}, canonicalizes && selects(options));
  if (canonicalizes) add_recognition(p, options.optimizes());

  p.phase("optimize");
  if (canonicalizes) add_optimizations(p, options, norms);
  p.repeat({"lower_norms"}, !canonicalizes);
  if (selects(options)) add_one_flags(p, options);
  p.repeat({"one_default"});

  p.repeat({p.if_target_wants("merge_strided_pixels")}, options.optimizes() && !options.quantize.empty());
  // Sums of weights would no longer fit the few bits that they are stored in.
  p.repeat({p.if_target_wants("fuse_upsampling")},
           options.optimizes() && !options.is_lossy() && !context.keeps_half_weights);

  p.phase("legalize");
  p.once({{"narrow_arithmetic", narrows}});
  // Before infinities are restored, since the arithmetic of a route may clamp infinities too.
  p.repeat({"route_missing_operators"}, has_target);
  // Integers hold no infinity.
  p.once({{"restore_infinities", has_target && options.quantize.empty()}, p.if_target_wants("give_if_an_argument")});
  for (int round = 0; round < 2 && has_target; ++round) {
    // The second round is for what the first has made of blocks.
    p.repeat({"use_stored_weights"}, true, has_quantized_constant);
    p.repeat({"dequantize_blocks"}, round == 0, has_quantized_constant);
  }
  p.repeat(legalizing, has_target);
  p.repeat(concatenated({"avoid_gaps"}, legalizing), has_target && !context.target().tools.empty());
  if (has_target && context.target().limits_dimensions()) add_dimension_limit(p, legalizing);
  p.repeat({"fuse_activations"}, canonicalizes);
  p.repeat(concatenated({"optimize_for_onert"}, legalizing), options.optimizes() && !options.is_lossy() &&
                                                                 p.if_target_wants("optimize_for_onert").is_wanted &&
                                                                 !context.target().limits_dimensions());

  p.phase("finalize");
  const bool rounds_to_integers = options.is_lossy() && dtype_of_option(options.weights) != DType::F16;
  const bool sets_ports = !options.quantize.empty() || !options.input_type.empty() || !options.output_type.empty();
  p.once(
      {{"store_half_weights", context.keeps_half_weights && options.weights.empty()}, {"set_port_types", sets_ports}});
  p.repeat({"use_stored_weights", "legalize"}, has_target && (rounds_to_integers || sets_ports));
  p.once({p.if_target_wants("cast_float16_outputs")});
  p.repeat({"separate_outputs",
            {"protect_outputs", has_target},
            {"protect_arguments", has_target},
            p.if_target_wants("defer_shapes"),
            {"order_nodes", canonicalizes}});
  // A file without a target may run on LiteRT, and any rewrite can bring about what that overwrites.
  p.repeat({"copy_shared_operands"},
           has_target ? p.if_target_wants("copy_shared_operands").is_wanted : canonicalizes || selects(options));
  p.once({"unpin_signature_tensors",
          {"report_gaps", has_target},
          p.if_target_wants("report_extreme_constants"),
          {"report_float_operators", has_target},
          p.if_target_wants("report_slow_convolutions")});
  return p.phases;
}

Remarks optimize(Model& model, const PipelineOptions& options, const PassObserver& observer, const Host& host,
                 const LossyStep& lossy_step) {
  PassContext context(options);
  context.keeps_half_weights =
      (model.had_half_weights || std::ranges::any_of(model.main().nodes(), widens_half_weights)) &&
      context.has_target() && options.quantize.empty() && reads_half_weights(context.target());
  require_one_flags_supported(options, model);
  // ONE's execution plan holds only for the graph that it was made for.
  const std::string planned = std::ranges::any_of(model.metadata, is_execution_plan) ? to_text(model.main()) : "";
  const Advice advice(model);
  for (const Phase& phase : compile_pipeline(context)) {
    if (phase.name == "finalize" && lossy_step) {
      if (context.has_target() && context.target().needs_static_shapes) require_static_inputs(context.target(), model);
      lossy_step(model, context);
    }
    run_phase(phase, model, context, observer, host);
  }
  if (!planned.empty() && to_text(model.main()) != planned) std::erase_if(model.metadata, is_execution_plan);
  if (context.has_target())
    require_legal(context.target(), model,
                  [&](const Node& node) { return advice(context.target(), node, context.remarks); });
  return std::move(context.remarks);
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
