#include "passes/registry.h"

#include "ir/metadata/channels_last.h"
#include "passes/decoder/attention.h"
#include "passes/decoder/decoder.h"
#include "passes/decoder/litert_lm.h"
#include "passes/decoder/positions.h"
#include "passes/finalize/in_place.h"
#include "passes/finalize/notices.h"
#include "passes/finalize/outputs.h"
#include "passes/finalize/port_types.h"
#include "passes/finalize/signatures.h"
#include "passes/finalize/whole_number_inputs.h"
#include "passes/forms/choice.h"
#include "passes/forms/forms.h"
#include "passes/layout/channels.h"
#include "passes/layout/channels_first.h"
#include "passes/layout/layout.h"
#include "passes/legalize/infinities.h"
#include "passes/legalize/legalize.h"
#include "passes/legalize/masks.h"
#include "passes/legalize/narrowing.h"
#include "passes/legalize/onert_optimizations.h"
#include "passes/legalize/patterns.h"
#include "passes/legalize/stored_weights.h"
#include "passes/legalize/upsampling.h"
#include "passes/legalize/workarounds.h"
#include "passes/norms/norms.h"
#include "passes/one_compat/flags.h"
#include "passes/one_compat/rules.h"
#include "passes/qdq/qdq.h"
#include "passes/quantize/calibrated.h"
#include "passes/quantize/quantize.h"
#include "passes/simplify/simplify.h"
#include "passes/simplify/weights.h"
#include "support/text.h"

namespace circlet {
namespace {

/// For rules that depend on no option.
RuleSet rules(std::initializer_list<Rules> families) {
  return [all = all_of(families)](const PassContext&) { return all; };
}

RuleSet forms(FormStage stage) {
  return [stage](const PassContext& context) { return cheaper_forms(context, stage); };
}

/// The operators whose fused activations are split off at the start, and fused again at the end.
std::vector<Op> activating_ops(const PassContext& context) {
  return context.options().optimizes() ? ops_with(Trait::Activates) : std::vector{Op::Add, Op::Sub, Op::Mul, Op::Div};
}

bool make_ports_channels_last(Model& model, PassContext& context) {
  const auto convert = [&](PortKind kind, const auto& names) {
    return names && make_channels_last(model, kind, *names);
  };
  const bool changed_inputs = convert(PortKind::Input, context.options().nchw_to_nhwc_input_shape);
  return convert(PortKind::Output, context.options().nchw_to_nhwc_output_shape) || changed_inputs;
}

Rules one_simplification_rules() {
  return all_of({resolving_rules(), folding_rules(), reshape_rules(), indexing_rules(), arithmetic_rules(),
                 reduction_rules(), gelu_rules(), relu_family_rules(), padding_rules(), weight_rules(),
                 peephole_rules(), redundant_reshape_rules(), sinking_rules()});
}

GraphPass as_one_flags_ask(Rules (*candidates)()) {
  return [candidates](Graph& graph, PassContext& context) {
    return pattern_pass_under_activations(selected_rules(context.options(), candidates()))(graph, context);
  };
}

std::vector<PassInfo> make_registry() {
  using Context = const PassContext&;
  const Rules folding = all_of({folding_rules(), reshape_rules()});
  // clang-format off
  return {
    {"fold", "Folds constants, and composes RESHAPEs and TRANSPOSEs", rules({folding})},
    {"canonicalize", "Folds, and removes neutral arithmetic, CASTs and repeated reductions",
     rules({folding, reduction_rules(), arithmetic_rules()})},
    {"cse", "Merges equal nodes and equal small constants, and erases dead code", cse},
    {"dce", "Erases dead code", [](Graph& graph, PassContext&) { return graph.eliminate_dead_code(); }},
    {"deduplicate_constants", "Merges equal constants of any size", deduplicate_constants},
    {"simplify", "Fuses activation functions from their formulas, folds arithmetic into weights, and runs peepholes",
     [](Context c) {
       return all_of({indexing_rules(), matmul_rules(), gelu_rules(), relu_family_rules(), padding_rules(),
                      c.keeps_half_weights ? bias_rules() : weight_rules(), peephole_rules(), redundant_reshape_rules()});
     }},
    {"split_activations", "Makes each fused activation an operator of its own",
     [](Context c) -> Rules { return {split_activation(concatenated(activating_ops(c), {Op::InstanceNorm}))}; }},
    {"fuse_activations", "Makes each RELU an option of the operator before it",
     [](Context c) -> Rules { return {fuse_activation(activating_ops(c))}; }},
    {"fuse_for_interpreter", "Fuses GELU, SWISH, attention, and a depthwise convolution with the one before it", rules({interpreter_fusion_rules()})},

    {"make_quantization_signed", "Makes uint8 tensors int8 if some weights are", make_quantization_signed},
    {"resolve_onnx_quantization", "Reads ONE's ONNXQuantizeLinear and ONNXDequantizeLinear",
     rules({onnx_quantization_rules()})},
    {"prepare_qdq", "Fuses clamps, pads and GELUs that stand inside QDQ groups",
     rules({relu_family_rules(), padding_rules(), gelu_rules()})},
    {"fuse_qdq", "Makes a quantized operator of each DEQUANTIZE, operator and QUANTIZE",
     [](Context c) { return all_of({quantized_movement_rules(), quantized_operator_rules(c)}); }},
    {"fuse_qdq_norms", "Does the same for normalizations", 
     [](Context c) { return all_of({quantized_movement_rules(), {quantize_norm(c)}}); }},
    {"use_stored_weights", "Hands weights of few bits to the kernels that read them",
     [](Context c) { return stored_weight_rules(c.target()); }},
    {"dequantize_blocks", "Rewrites the weights in blocks that no kernel reads", rules({{dequantize_blocks()}})},
    {"store_half_weights", "Stores in float16 the weights that it holds exactly", store_half_weights},
    {"set_port_types", "Does what --input_type and --output_type ask", set_port_types},
    {"simplify_float_remainder", "Clears QDQ pairs out of what stays float",
     rules({float_remainder_rules(), arithmetic_rules()})},

    {"recognize_norms", "Makes one NORM of each normalization", [](Context c) {
       return all_of({norm_recognition_rules(NormPlan(c)), norm_parameter_rules(), {norm_between_reshapes()}});
     }},
    {"fold_norm_parameters", "Folds a NORM's scale and shift into the weights after it", fold_norm_parameters},
    {"merge_sibling_layers", "Makes one FULLY_CONNECTED of those that read the same tensor", merge_sibling_layers},
    {"recognize_attention", "Makes one operator of each attention and each rotary embedding", rules({attention_recognition_rules()})},
    {"lower_attention", "Writes each ATTENTION in primitives that repeat no head", rules({{lower_attention()}})},
    {"lower_rope", "Writes each ROPE in primitives, unless the target wants it whole",
     [](Context c) -> Rules { return {lower_rope(c)}; }},
    {"fix_kv_cache", "Does what --kv_cache and --tokens ask", fix_kv_cache},
    {"report_copied_caches", "Gives a notice of the caches that a step copies", report_copied_caches},
    {"tabulate_positions", "Looks up what depends only on a decoder's position", tabulate_positions},
    {"simplify_movement", "Makes RESHAPEs and slices of what only moves elements in order",
     rules({folding, indexing_rules(), redundant_reshape_rules()})},
    {"adopt_litert_lm_ports", "Gives a decoder's steps the ports and signatures that LiteRT-LM calls", adopt_litert_lm_ports},
    {"interleave_group_norms", "Lowers GroupNorms by permuting channels inside weights", interleave_group_norms},
    {"lower_norms", "Writes each NORM in the form that the options ask for",
     [](Context c) -> Rules { return {lower_norm(NormPlan(c))}; }},

    {"fuse_rope", "Makes a ROPE where one row of angles serves all positions", rules({{fuse_rope()}})},
    {"rotate_residual_streams", "Spreads the outliers of a residual stream over its channels, by way of the weights", rotate_residual_streams},
    {"begin_quantization", "Checks that the model can be quantized, keeps a copy, and makes names unique", begin_quantization},
    {"dequantize_weights", "Makes floats of the weights of a partly quantized model, which keep their scales", dequantize_weights},
    {"respell_for_integers", "Rewrites formulas that need more digits or range than integers have", rules({integer_friendly_rules()})},
    {"fold_preprocessing", "Moves the scaling of an image's bytes into its first layer", rules({{fold_preprocessing()}})},
    {"make_finite", "Makes masks finite, and removes the guards against their NaN", make_finite},
    {"calibrate", "Observes the tensors on the samples, and tries whether 8 bits are enough", calibrate},
    {"split_loud_units", "Gives the few loudest units of a hidden layer two layers of their own", split_loud_units},
    {"equalize_channels", "Evens out the channels around layers, if 8 bits are not enough", equalize_channels},
    {"choose_precisions", "Gives each operator 8 or 16 bits", choose_precisions},
    {"inherit_precisions", "Gives a precision to each operator that a rewrite has added",
     [](Model& model, PassContext& context) { return update_precisions(model, context), false; }},
    {"remove_idle_factors", "Folds back the equalizing MULs at which the width does not change", remove_idle_factors},
    {"merge_factors", "Makes one MUL of two by constants", merge_factors},
    {"lower_norms_for_integers", "Writes each NORM in a form that holds the variances which were seen",
     [](Context c) -> Rules { return {lower_norm_for_integers(c)}; }},
    {"lower_primitive_norms", "Does that for those that become primitives",
     [](Context c) -> Rules { return {lower_norm_for_integers(c, true)}; }},
    {"cut_calibrated_decoder", "Does what --kv_cache asks, and hands the statistics on to the steps", cut_calibrated_decoder},
    {"tile_attention", "Computes a long step's attention for a few heads at a time",
     [](Context c) -> Rules { return {tile_attention(c)}; }},
    {"drop_token_guard", "Takes it for granted that a decoder's tokens are not negative",
     [](Context c) -> Rules { return {drop_token_guard(c)}; }},
    {"centre_outliers", "Shifts the range of a norm's operand to be symmetric", centre_outliers},
    {"narrow_tables", "Gives 8 bits to each embedding table that loses little by them", narrow_tables},
    {"refine_narrow_products", "Splits a BATCH_MATMUL that needs 16 bits, if the target has only 8",
     [](Context c) -> Rules { return {refine_narrow_product(c)}; }},
    {"add_residual_layers", "Adds a second layer for what the weights of the first lose", add_residual_layers},
    {"decompose_for_integers", "Decomposes what the target lacks in its precision", decompose_for_integers},
    {"quantize_activations", "Solves for the scales and the weights, and writes the integer operators", quantize_activations},
    {"measure_quantization", "Compares the result with the float model, on the held-out samples", measure_quantization},
    {"quantize_weights", "Does what --weights asks", quantize_weights},
    {"make_ports_channels_last", "Does what --nchw_to_nhwc_input_shape and the like ask", make_ports_channels_last},
    {"assign_layouts", "Moves regions of nodes into the layout that transposes the fewest bytes", layout_assignment()},
    {"cancel_transposes", "Cancels TRANSPOSEs, and makes shuffles and adjoints of them",
     rules({folding, adjoint_rules(), {merge_equal_transposes(), recognize_shuffle()}})},
    {"fold_channel_gathers", "Folds permutations of channels into weights", fold_channel_gathers},
    {"flatten_channels_first", "For ONNX, orders the weights behind a flattened image by channel", rules({{flatten_channels_first()}})},
    {"pin_channels_first", "For ONNX, pins the operators on images to channels-first", rules({channels_first_rules()})},
    {"merge_transposes", "Cancels TRANSPOSEs, and makes nothing else of them", rules({folding, {merge_equal_transposes()}})},
    {"pin_softmax_axes", "For ONNX, moves a SOFTMAX across a TRANSPOSE", rules({softmax_axis_rules()})},

    {"one_resolve", "Resolves the custom operators that ONE's flags name",
     [](Context c) { return selected_rules(c.options(), resolving_rules()); }},
    {"one_simplify", "Runs the simplifications that ONE's flags name", as_one_flags_ask(one_simplification_rules)},
    {"one_substitute", "Runs the substitutions that ONE's flags name", as_one_flags_ask(substitution_rules)},
    {"one_default", "Splits the activation off a TRANSPOSE_CONV, as ONE does without a flag",
     [](Context c) { return default_one_rules(c.options()); }},
    {"one_fuse_activations", "Does what --fuse_activation_function asks",
     [](Context c) { return selected_rules(c.options(), {fuse_activation(ops_with(Trait::Activates))}); }},

    {"split_grouped_convolutions", "Makes one CONV_2D of each group", rules({{split_grouped_convolution()}})},
    {"narrow_ports", "Makes the int64 inputs and outputs int32", narrow_ports},
    {"narrow_arithmetic", "Computes in int32 what fits, and gives a notice of the rest", narrow_arithmetic},
    {"cast_before_moving", "Moves a CAST before data movement that the target lacks in the old type",
     [](Context c) -> Rules { return {cast_before_moving(c.target())}; }},
    {"route_missing_operators", "Decomposes common operators along the shortest route to the target's",
     [](Context c) { return float_routes(c.target(), Infinities::NotYetRestored); }},
    {"legalize", "Rewrites or decomposes what the target does not take",
     [](Context c) { return legalization_rules(c.target(), c.options().optimizes()); }},
    {"decompose_float_remainder", "Decomposes what stays in float, if the target has it only in integers",
     [](Context c) { return float_remainder_rules(c.final_target()); }},
    {"legalize_for_cpu", "Rewrites what an NPU leaves to a runtime that does not take it",
     [](Context c) { return cpu_rules(c.final_target()); }},
    {"factor_long_dimensions", "Reshapes a dimension above the target's limit into shorter ones",
     [](Context c) { return factoring_rules(c.target()); }},
    {"tile_long_dimensions", "Cuts an operator with such a dimension into tiles",
     [](Context c) { return tiling_rules(c.target()); }},
    {"fuse_upsampling", "Convolves pixels before they are doubled", rules({{fuse_upsampling()}})},
    {"optimize_for_onert", "Uses the forms that onert runs fastest", rules({onert_optimizations()})},
    {"merge_strided_pixels", "Gives a strided convolution of an image more channels", rules({{merge_strided_pixels()}})},
    {"choose_layer_forms", "Makes a matrix product of a convolution of patches, if that saves cycles", forms(FormStage::BeforeCalibration)},
    {"choose_float_forms", "Writes MEAN and SOFTMAX in the form with the fewest cycles", forms(FormStage::BeforeRounding)},
    {"tile_for_fast_memory", "Computes in tiles what would spill, if that saves cycles", forms(FormStage::Tiling)},
    {"choose_integer_forms", "Writes REDUCE_MAX and FULLY_CONNECTED in the form with the fewest cycles", forms(FormStage::AfterRounding)},
    {"avoid_fallbacks", "Rewrites what one of the target's tools lacks", 
     [](Context c) { return fallback_rules(c.target(), c.options()); }},
    {"move_for_tools", "Does the same in a quantized model, for logic and for what only moves elements",
     [](Context c) { return quantized_fallback_rules(c.target(), c.options()); }},
    {"give_if_an_argument", "Gives each IF an operand besides its condition", give_if_an_argument},
    {"restore_infinities", "Puts back the infinities that the target clamps, where they matter", restore_infinities},
    {"replace_masks", "Does what --mask_value asks", replace_masks},

    {"pin_signature_tensors", "Makes outputs of the inner tensors that signatures name",
     [](Model& model, PassContext&) { return pin_signature_tensors(model); }},
    {"unpin_signature_tensors", "Removes those outputs again",
     [](Model& model, PassContext&) { return unpin_signature_tensors(model); }},
    {"cast_float16_outputs", "Stores constant float16 outputs in float32", cast_float16_outputs},
    {"scale_whole_number_inputs", "Gives the scale 1 to an input of pixels, in place of its CAST", scale_whole_number_inputs},
    {"separate_outputs", "Gives each output a tensor of its own", separate_outputs},
    {"squeeze_to_scalars", "Writes SQUEEZE for a RESHAPE to rank 0 that the target leaves to the CPU",
     [](Context c) -> Rules { return {squeeze_to_scalar(c.target())}; }},
    {"protect_outputs", "Copies outputs that the target would overwrite", protect_outputs},
    {"protect_arguments", "Copies operands of IF and WHILE that the target would overwrite", protect_arguments},
    {"defer_shapes", "Makes onert infer at run time the shapes that it would get wrong", defer_shapes},
    {"copy_shared_operands", "Copies operands that LiteRT would overwrite too early", copy_shared_operands},
    {"order_nodes", "Puts the nodes in an order that depends on the structure alone", order_nodes},
    {"order_for_memory", "Puts the nodes in an order that holds fewer bytes at once", order_for_memory},
    {"report_cpu_operators", "Gives a notice of what the target leaves to the CPU", report_cpu_operators},
    {"report_float_operators", "Says which operators of a quantized model stay float, and why", report_float_operators},
    {"report_slow_convolutions", "Gives a notice of integer kernels that are slower than float", report_slow_convolutions},
    {"report_fallbacks", "Gives a notice of what one of the target's tools lacks", report_fallbacks},
    {"report_extreme_constants", "Gives a notice of constants that defeat ONE's quantizer", report_extreme_constants},
  };
  // clang-format on
}

/// Of all passes that the context allows, and of all of ONE's flags.
Rules all_rules(const PassContext& context) {
  Rules found = all_of({resolving_rules(), sinking_rules(), substitution_rules()});
  for (const PassInfo& pass : registered_passes()) {
    const auto* rule_set = std::get_if<RuleSet>(&pass.body);
    try {
      if (rule_set) std::ranges::copy((*rule_set)(context), std::back_inserter(found));
    } catch (const UsageError&) {  // NOLINT(bugprone-empty-catch): the pass needs a target.
    }
  }
  return found;
}

}  // namespace

std::span<const PassInfo> registered_passes() {
  static const std::vector<PassInfo> passes = make_registry();
  return passes;
}

Pass create_pass(std::string_view name, const PassContext& context) {
  std::vector<std::string_view> known;
  for (const auto& [registered, summary, body] : registered_passes()) {
    known.push_back(registered);
    if (registered != name) continue;
    if (const auto* pass = std::get_if<GraphPass>(&body)) return {std::string(name), *pass};
    if (const auto* pass = std::get_if<ModelPass>(&body)) return {std::string(name), *pass};
    const RuleSet& rule_set = std::get<RuleSet>(body);
    return {std::string(name),
            pattern_pass(in_context(fmt::format("pass {}", name), [&] { return rule_set(context); }))};
  }
  const Rules candidates = all_rules(context);
  for (const Rule& rule : candidates) {
    known.push_back(rule.name);
    if (rule.name == name) return {rule.name, pattern_pass({rule})};
  }
  fail<UsageError>("there is no pass or rule {}{}", quote(name), did_you_mean(name, known));
}

}  // namespace circlet
