#pragma once

#include "passes/engine/rule.h"
#include "target/target.h"

namespace circlet {

/// For each of the target's constraints that has one, the rule that rewrites a node which violates it.
Rules constraint_workarounds(const Target& target);

/// Whether it is the workaround for a constant on the left of BATCH_MATMUL, which folding would undo.
bool disguises_constant(const Value& value);

}  // namespace circlet
