#pragma once

#include "passes/engine/rule.h"
#include "passes/norms/plan.h"

namespace circlet {

/// The passes and stages that more than one pipeline is made of.
struct CommonPasses {
  /// `activating` are the operators whose fused activations are split off at the start, and fused again at the end.
  CommonPasses(const NormPlan& plan, const std::vector<Op>& activating);

  Pass split_activations, fuse_activations;
  Pass share, tidy, canonicalize, fuse_norms;
  /// The stages after which each normalization is one NORM.
  Stage prepare, recognize;
  Stage lay_out;
};

Rules all_of(std::initializer_list<Rules> families);

}  // namespace circlet
