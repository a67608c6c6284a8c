// The order of the passes. It is fixed, so the order of the flags does not matter.
#include "passes/optimize.h"

#include "ir/channels_last.h"
#include "passes/file_notes.h"
#include "passes/finish.h"
#include "passes/layout/channels.h"
#include "passes/layout/layout.h"
#include "passes/norms/norms.h"
#include "passes/one/flags.h"
#include "passes/quantization/quantization.h"
#include "passes/simplify/simplify.h"
#include "passes/simplify/weights.h"
#include "passes/targets/legalize.h"
#include "passes/targets/litert.h"

namespace circlet {
namespace {

Rules all_of(std::initializer_list<Rules> families) {
  Rules rules;
  for (const Rules& family : families) rules = joined(std::move(rules), family);
  return rules;
}

/// The naive import, and a Circle file with no flag, are written as they are. ONE's flags bring no other work.
bool asks_for_rewrites(const Options& options) {
  return options.cleans_up() || options.target == "npu" ||
         options != Options{.target = options.target, .O0 = options.O0, .one_flags = options.one_flags};
}

Rules tidying_rules() { return all_of({folding_rules(), reshape_rules()}); }

Pass splitting_activations(const std::vector<Op>& ops) {
  return rewriting("split_activations", {split_activation(joined(ops, {Op::InstanceNorm}))});
}

Pass canonicalizing() {
  return rewriting("canonicalize", all_of({tidying_rules(), reduction_rules(), arithmetic_rules()}));
}

Pass fusing_norms(const NormPlan& plan) {
  return rewriting("fuse_norms",
                   all_of({norm_recognition_rules(plan), norm_parameter_rules(), {norm_between_reshapes()}}));
}

std::vector<Stage> stages_for(const Options& options, const OneSelection& selection) {
  const NormPlan plan(options);
  const Pass lower_norms = rewriting("lower_norms", {lower_norm(plan)});
  const Stage make_legal = options.target.empty() ? Stage() : legalize(target_for(options), options.cleans_up());
  Stage separate{separate_outputs()};
  if (!options.target.empty()) separate.push_back(protect_outputs(target_for(options)));
  std::vector<Stage> stages;
  const auto add = [&](const Stage& stage, bool wanted = true) {
    if (wanted) stages.push_back(stage);
  };
  if (!asks_for_rewrites(options)) {
    add({lower_norms});
    for (const Stage& stage : selection.closing()) add(stage);
    add(make_legal);
    add(separate);
    return stages;
  }

  const std::vector<Op> activating =
      options.cleans_up() ? ops_with(Trait::Activates) : std::vector{Op::Add, Op::Sub, Op::Mul, Op::Div};
  const Rules tidying = tidying_rules();
  const Pass share = share_common_subexpressions();
  const Pass tidy = rewriting("tidy", tidying);
  const Pass canonicalize = canonicalizing(), fuse_norms = fusing_norms(plan);
  const Pass simplify = rewriting("simplify", all_of({indexing_rules(), matmul_rules(), gelu_rules(), rectifier_rules(),
                                                      padding_rules(), weight_rules(), idiom_rules(), detour_rules()}));
  const Pass cancel_transposes =
      rewriting("cancel_transposes", all_of({tidying, adjoint_rules(), {share_transposes(), recognize_shuffle()}}));
  const Stage lay_out{assign_layouts(), cancel_transposes, share, fold_channel_gathers()};
  const Stage clean_up{simplify, canonicalize, share, fuse_norms};

  add(selection.opening());
  add({splitting_activations(activating)});
  add({canonicalize, share});
  for (const Stage& stage : quantization_stages()) add(stage, options.cleans_up());
  add({fuse_norms, canonicalize, share});
  add(clean_up, options.cleans_up());
  // Each opens the way for the other: a batch norm meets its convolution once the Transpose between them is gone.
  add(options.cleans_up() ? joined(lay_out, clean_up) : lay_out, options.assigns_layouts());
  add({fold_norm_parameters(plan)});
  add({interleave_group_norms()}, plan.interleaves_groups());
  add({lower_norms, tidy, share});
  add(lay_out, options.assigns_layouts() && plan.is_for_a_runtime());
  for (const Stage& stage : selection.closing()) add(stage);
  const bool suits_litert = options.target == "one" || options.target == "npu";
  add({rewriting("keep_added_infinities", {keep_added_infinities()})}, suits_litert);
  add(make_legal);
  add({rewriting("fuse_activations", {fuse_activation(activating)})});
  add(joined(separate, {order_nodes()}));
  add({copy_shared_operands()}, suits_litert);
  return stages;
}

}  // namespace

Journal optimize(Model& model, const Options& options, const PassObserver& observer) {
  check(options);
  const OneSelection selection(options.one_flags);
  selection.check(model);
  Journal journal;
  dropping_stale_plan(model, [&] {
    if (const auto& names = options.nchw_to_nhwc_input_shape) make_channels_last(model, PortKind::Input, *names);
    if (const auto& names = options.nchw_to_nhwc_output_shape) make_channels_last(model, PortKind::Output, *names);
    keeping_named_tensors(model, [&] { journal = run_stages(stages_for(options, selection), model, observer); });
  });
  if (!options.target.empty()) require_legal(target_for(options), model);
  return journal;
}

void recognize_norms(Model& model) {
  const Stage prepare{canonicalizing(), share_common_subexpressions()};
  const Stage recognize = joined({fusing_norms(NormPlan({.O1 = true}))}, prepare);
  run_stages({{splitting_activations(ops_with(Trait::Activates))}, prepare, recognize}, model);
}

}  // namespace circlet
