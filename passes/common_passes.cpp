#include "passes/common_passes.h"

#include "passes/layout/channels.h"
#include "passes/layout/layout.h"
#include "passes/norms/norms.h"
#include "passes/simplify/simplify.h"

namespace circlet {

Rules all_of(std::initializer_list<Rules> families) {
  Rules rules;
  for (const Rules& family : families) rules = joined(std::move(rules), family);
  return rules;
}

CommonPasses::CommonPasses(const NormPlan& plan, const std::vector<Op>& activating) {
  const Rules tidying = all_of({folding_rules(), reshape_rules()});
  split_activations = rewriting("split_activations", {split_activation(joined(activating, {Op::InstanceNorm}))});
  fuse_activations = rewriting("fuse_activations", {fuse_activation(activating)});
  share = share_common_subexpressions();
  tidy = rewriting("tidy", tidying);
  canonicalize = rewriting("canonicalize", all_of({tidying, reduction_rules(), arithmetic_rules()}));
  fuse_norms = rewriting("fuse_norms",
                         all_of({norm_recognition_rules(plan), norm_parameter_rules(), {norm_between_reshapes()}}));
  prepare = {canonicalize, share};
  recognize = {fuse_norms, canonicalize, share};
  const Rules cancelling = all_of({tidying, adjoint_rules(), {share_transposes(), recognize_shuffle()}});
  lay_out = {assign_layouts(), rewriting("cancel_transposes", cancelling), share, fold_channel_gathers()};
}

}  // namespace circlet
