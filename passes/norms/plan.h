#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "ir/graph.h"
#include "ir/ops/normalization.h"
#include "passes/engine/pass.h"

namespace circlet {

/// What a normalization may be called, the likeliest name first: over the last axis of [N,C,L], with no scale,
/// it is both a LayerNorm and an InstanceNorm.
std::vector<NormKind> kinds_of(const Normalization& norm, const Shape& input,
                               const std::vector<Shape>& parameters = {});

/// What the options and the target ask for each kind of normalization.
class NormPlan {
 public:
  explicit NormPlan(const PassContext& context);

  struct Choice {
    NormKind kind;
    NormForm form;
    /// Whether its scale and shift would cost operators, which folding them into weights may save.
    bool folds_parameters;
    /// Whether a flag chose the form, which is then written even if the target lacks it.
    bool is_requested;
  };
  /// For a NORM node.
  Choice choose(const Node& node) const;

  /// Whether a decomposed one is looked for.
  bool recognizes(const std::vector<NormKind>& kinds) const;
  /// Whether norms are written in a special form even without optimization.
  bool demands_a_form() const;
  /// Whether one that a file already holds as a single operator is written anew.
  bool rewrites(NormKind kind) const { return rewrites_all_ || asked(kind); }
  bool is_for_a_runtime() const { return target_->norms.is_final; }
  /// Whether GroupNorms become INSTANCE_NORMs, which permuted channels make free of TRANSPOSEs.
  bool interleaves_groups() const {
    return asked(NormKind::Group).value_or(default_form(NormKind::Group)) == NormForm::InstanceNorm;
  }
  bool moves_epsilon_inside() const { return target_->norms.moves_epsilon_inside; }
  /// Whether the target's table has that normalization operator in float32 at that rank.
  bool takes(Op op, int64_t rank) const;
  /// Whether so many axes, none longer than the target allows, can hold that many elements.
  bool fits_in_axes(const Dim& elements, size_t axes) const;
  /// Whether a constraint of the target rules out every operator for this NORM node.
  bool is_constrained(const Node& node) const;

 private:
  const std::optional<NormForm>& asked(NormKind kind) const { return asked_[static_cast<size_t>(kind)]; }
  NormForm default_form(NormKind kind) const;

  std::array<std::optional<NormForm>, 5> asked_;
  bool optimizes_, calibrates_, rewrites_all_;
  /// Without one, norms take the forms of the default target.
  std::shared_ptr<const Target> target_;
};

}  // namespace circlet
