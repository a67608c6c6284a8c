#pragma once

#include <array>
#include <optional>
#include <vector>

#include "ir/graph.h"
#include "ir/ops/normalization.h"
#include "passes/options.h"

namespace circlet {

/// How a normalization is written.
enum class NormForm : uint8_t {
  Primitives,
  /// INSTANCE_NORM or RMS_NORM where one fits as it stands, otherwise primitives.
  Fitting,
  InstanceNorm,
  BatchedInstanceNorm,
  RmsNorm,
  /// The one operator of its kind, CUSTOM or not.
  Whole,
};

/// What a normalization may be called, the likeliest name first: over the last axis of [N,C,L], with no scale,
/// it is both a LayerNorm and an InstanceNorm.
std::vector<NormKind> kinds_of(const Normalization& norm, const Shape& input,
                               const std::vector<Shape>& parameters = {});

/// What the options ask for each kind of normalization.
class NormPlan {
 public:
  explicit NormPlan(const PipelineOptions& options);

  struct Choice {
    NormKind kind;
    NormForm form;
    /// Whether its scale and shift would cost operators, which folding them into weights may save.
    bool folds_parameters;
  };
  /// For a NORM node.
  Choice choose(const Node& node) const;

  /// Whether a decomposed one is looked for.
  bool recognizes(const std::vector<NormKind>& kinds) const;
  /// Whether one that a file already holds as a single operator is written anew.
  bool rewrites(NormKind kind) const { return has_target_ || asked(kind); }
  /// Whether the output goes to one runtime as it is, and not to a later run of Circlet.
  bool is_for_a_runtime() const { return is_npu_ || is_onert_; }
  /// Whether GroupNorms become INSTANCE_NORMs, which permuted channels make free of TRANSPOSEs.
  bool interleaves_groups() const {
    return asked(NormKind::Group).value_or(default_form(NormKind::Group)) == NormForm::InstanceNorm;
  }
  /// NPUs have no form with the epsilon outside the root.
  bool moves_epsilon_inside() const { return is_npu_; }
  /// onert reads an epsilon of 0 as 1e-6, and its RMS_NORM needs static shapes.
  bool avoids_onert_quirks() const { return is_onert_; }

 private:
  const std::optional<NormForm>& asked(NormKind kind) const { return asked_[static_cast<size_t>(kind)]; }
  NormForm default_form(NormKind kind) const;

  std::array<std::optional<NormForm>, 5> asked_;
  bool optimizes_, has_target_, is_npu_, is_onert_;
};

}  // namespace circlet
