#pragma once

#include "passes/engine/rule.h"

namespace circlet {

/// The rules that rewrite what `target` does not take, as far as that can be done exactly. `require_legal` names
/// what is left. Unless it `optimizes`, a node that the target takes stays as it is.
Rules legalization_rules(const Target& target, bool optimizes);

}  // namespace circlet
