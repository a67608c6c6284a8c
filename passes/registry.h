#pragma once

// Every pass has a name, by which the pipelines and circlet-opt ask for it.

#include <span>
#include <string_view>

#include "passes/engine/rule.h"

namespace circlet {

/// The rules of a pass that the greedy driver runs.
using RuleSet = std::function<Rules(const PassContext&)>;

struct PassInfo {
  std::string_view name;
  std::string_view summary;
  std::variant<GraphPass, ModelPass, RuleSet> body;
};

std::span<const PassInfo> registered_passes();

/// The registered pass of that name, or else a pass of just the rule of that name.
/// Throws UsageError if there is neither, or if it needs a target that the context lacks.
Pass create_pass(std::string_view name, const PassContext& context);

}  // namespace circlet
