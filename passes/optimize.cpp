// The order of the passes. It is fixed, so the order of the flags does not matter.
#include "passes/optimize.h"

#include "passes/finish.h"
#include "passes/norms/norms.h"
#include "passes/simplify/simplify.h"
#include "passes/simplify/weights.h"

namespace circlet {
namespace {

Rules all_of(std::initializer_list<Rules> families) {
  Rules rules;
  for (const Rules& family : families) rules = joined(std::move(rules), family);
  return rules;
}

std::vector<Stage> stages_for(const Options& options) {
  const NormPlan plan(options);
  const Pass lower_norms = rewriting("lower_norms", {lower_norm(plan)});
  if (options == Options{.target = options.target, .O0 = options.O0} && !options.cleans_up() &&
      options.target != "npu") {
    return {{lower_norms}, {separate_outputs()}};
  }

  const bool cleans_up = options.cleans_up();
  const std::vector<Op> activating =
      cleans_up ? ops_with(Trait::Activates) : std::vector{Op::Add, Op::Sub, Op::Mul, Op::Div};
  const Pass share = share_common_subexpressions();
  const Pass tidy = rewriting("tidy", all_of({folding_rules(), reshape_rules()}));
  const Pass canonicalize =
      rewriting("canonicalize", all_of({folding_rules(),
                                        reshape_rules(),
                                        reduction_rules(),
                                        arithmetic_rules(),
                                        {split_activation(joined(activating, {Op::InstanceNorm}))}}));
  const Pass fuse_norms = rewriting(
      "fuse_norms", all_of({norm_recognition_rules(plan), norm_parameter_rules(), {norm_between_reshapes()}}));
  const Pass simplify = rewriting("simplify", all_of({indexing_rules(), matmul_rules(), gelu_rules(), weight_rules()}));

  std::vector<Stage> stages{{canonicalize, share}, {fuse_norms, canonicalize, share}};
  if (cleans_up) stages.push_back({simplify, canonicalize, share, fuse_norms});
  stages.push_back({fold_norm_parameters(plan)});
  stages.push_back({lower_norms, tidy, share});
  stages.push_back({rewriting("fuse_activations", {fuse_activation(activating)})});
  stages.push_back({separate_outputs(), order_nodes()});
  return stages;
}

}  // namespace

Journal optimize(Model& model, const Options& options, const PassObserver& observer) {
  check(options);
  return run_stages(stages_for(options), model, observer);
}

}  // namespace circlet
