#include "passes/norms/plan.h"

#include <algorithm>

#include "passes/norms/parameters.h"
#include "target/target_file.h"

namespace circlet {

std::vector<NormKind> kinds_of(const Normalization& norm, const Shape& input, const std::vector<Shape>& parameters) {
  using enum NormKind;
  if (!norm.centred) return {Rms};
  if (norm.epsilon_outside) return {MeanVariance};
  if (norm.groups > 1) return {Group};
  const int64_t rank = input.rank();
  if (norm.axes != iota(2, rank) && norm.axes != iota(1, rank - 1)) return {Layer};
  Ints varying;
  for (const Shape& parameter : parameters) varying = concatenated(varying, varying_axes(parameter, rank));
  if (std::ranges::any_of(varying, [&](int64_t axis) { return contains(norm.axes, axis); })) return {Layer};
  if (rank == 3) return varying.empty() ? std::vector{Layer, Instance} : std::vector{Instance, Layer};
  return varying.empty() ? std::vector{Instance, Layer} : std::vector{Instance};
}

NormPlan::NormPlan(const PassContext& context)
    : optimizes_(context.options().optimizes()),
      calibrates_(context.options().calibrates()),
      rewrites_all_(context.has_target()),
      target_(context.has_target() ? std::make_shared<const Target>(context.target()) : load_target(default_target)) {
  const PipelineOptions& options = context.options();
  // The quantizer wants to see decomposed norms whole. That is no reason to decompose the others.
  if (calibrates_ && !optimizes_ && !demands_a_form()) rewrites_all_ = false;
  // In the order of NormKind.
  const std::array fused{options.fuse_layernorm, options.fuse_rmsnorm, options.fuse_instnorm, options.fuse_groupnorm,
                         options.fuse_mvn};
  for (size_t kind = 0; kind < fused.size(); ++kind) {
    // A runtime's target has its own form for what a --fuse flag finds.
    if (fused[kind]) asked_[kind] = is_for_a_runtime() ? default_form(static_cast<NormKind>(kind)) : NormForm::Whole;
    if (options.keep_norms) asked_[kind] = NormForm::Whole;
    if (options.decompose_norms) asked_[kind] = NormForm::Primitives;
  }
  std::optional<NormForm>& layer_norm = asked_[static_cast<size_t>(NormKind::Layer)];
  if (options.ln_to_instnorm) layer_norm = NormForm::InstanceNorm;
  if (options.ln_to_batched_instnorm) layer_norm = NormForm::BatchedInstanceNorm;
  if (options.ln_to_rmsnorm) layer_norm = NormForm::RmsNorm;
}

NormForm NormPlan::default_form(NormKind kind) const {
  const NormForm form = target_->norms.form_of(kind);
  return form == NormForm::Fitting && !optimizes_ ? NormForm::Primitives : form;
}

bool NormPlan::demands_a_form() const {
  return std::ranges::any_of(target_->norms.forms,
                             [](NormForm form) { return form != NormForm::Primitives && form != NormForm::Fitting; });
}

bool NormPlan::takes(Op op, int64_t rank) const {
  return target_->takes(op, DType::F32) && rank >= target_->row(op)->min_rank && rank <= target_->max_rank_of(op);
}

bool NormPlan::fits_in_axes(const Dim& elements, size_t axes) const {
  if (!target_->is_too_long(elements)) return true;
  const Ints factors = factors_within(elements.value(), target_->max_dimension);
  return !factors.empty() && factors.size() <= axes;
}

bool NormPlan::is_constrained(const Node& node) const {
  return std::ranges::any_of(target_->constraints, [&](const Constraint* each) { return each->forbids(node); });
}

bool NormPlan::recognizes(const std::vector<NormKind>& kinds) const {
  return optimizes_ || calibrates_ || demands_a_form() ||
         std::ranges::any_of(kinds, [&](NormKind kind) { return asked(kind).has_value(); });
}

NormPlan::Choice NormPlan::choose(const Node& node) const {
  std::vector<Shape> parameters;
  for (const size_t operand : {1, 2}) {
    if (node.input(operand)) parameters.push_back(node.input(operand)->type.shape);
  }
  const auto kinds = kinds_of(normalization_of(node.view()), node.inputs[0]->type.shape, parameters);
  const auto flagged = std::ranges::find_if(kinds, [&](NormKind kind) { return asked(kind).has_value(); });
  const NormKind kind = flagged != kinds.end() ? *flagged : kinds[0];
  const NormForm form = asked(kind).value_or(default_form(kind));
  // The default output keeps scale and shift beside their norm, so that a later run finds it whole.
  const bool is_final = asked(kind) || is_for_a_runtime();
  const bool holds_them = form == NormForm::Whole || form == NormForm::Fitting ||
                          (form == NormForm::RmsNorm && kind == NormKind::Rms) ||
                          (form == NormForm::InstanceNorm && kind == NormKind::Instance);
  return {kind, form, is_final && !holds_them, asked(kind) && form != default_form(kind)};
}

}  // namespace circlet
