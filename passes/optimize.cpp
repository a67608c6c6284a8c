// The order of the passes. It is fixed, so the order of the flags does not matter.
#include "passes/optimize.h"

#include "ir/channels_last.h"
#include "passes/common_passes.h"
#include "passes/file_notes.h"
#include "passes/finish.h"
#include "passes/layout/channels.h"
#include "passes/norms/norms.h"
#include "passes/one/flags.h"
#include "passes/quantization/quantization.h"
#include "passes/simplify/simplify.h"
#include "passes/simplify/weights.h"
#include "passes/targets/legalize.h"
#include "passes/targets/litert.h"

namespace circlet {
namespace {

bool names_a_norm_form(const Options& options) {
  return options.fuse_layernorm || options.fuse_rmsnorm || options.fuse_instnorm || options.fuse_groupnorm ||
         options.fuse_mvn || options.keep_norms || options.ln_to_instnorm || options.ln_to_batched_instnorm ||
         options.ln_to_rmsnorm || options.decompose_norms;
}

/// The naive import, and a Circle file with no flag, are written as they are. ONE's flags bring no other work.
bool asks_for_rewrites(const Options& options) {
  return options.cleans_up() || options.target == "npu" || names_a_norm_form(options) || options.names_a_layout();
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
  const CommonPasses common(plan, activating);
  const Pass simplify = rewriting("simplify", all_of({indexing_rules(), matmul_rules(), gelu_rules(), rectifier_rules(),
                                                      padding_rules(), weight_rules(), idiom_rules(), detour_rules()}));
  const Stage clean_up{simplify, common.canonicalize, common.share, common.fuse_norms};

  add(selection.opening());
  add({common.split_activations});
  add(common.prepare);
  for (const Stage& stage : quantization_stages()) add(stage, options.cleans_up());
  add(common.recognize);
  add(clean_up, options.cleans_up());
  // Each opens the way for the other: a batch norm meets its convolution once the Transpose between them is gone.
  add(options.cleans_up() ? joined(common.lay_out, clean_up) : common.lay_out, options.assigns_layouts());
  add({fold_norm_parameters(plan)});
  add({interleave_group_norms()}, plan.interleaves_groups());
  add({lower_norms, common.tidy, common.share});
  add(common.lay_out, options.assigns_layouts() && plan.is_for_a_runtime());
  for (const Stage& stage : selection.closing()) add(stage);
  const bool suits_litert = options.target == "one" || options.target == "npu";
  add({rewriting("keep_added_infinities", {keep_added_infinities()})}, suits_litert);
  add(make_legal);
  add({common.fuse_activations});
  if (options.cleans_up() && !options.target.empty()) add(use_fast_forms(target_for(options)));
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
  const CommonPasses common(NormPlan({.O1 = true}), ops_with(Trait::Activates));
  run_stages({{common.split_activations}, common.prepare, common.recognize}, model);
}

}  // namespace circlet
