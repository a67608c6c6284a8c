#pragma once

// The forms that a target's table can reject, each with its remedy.

#include "passes/targets/target.h"

namespace circlet {

/// Those that no target takes.
std::vector<Trap> traps_of_all();

namespace traps {
extern const Trap condition_of_rank_one, widening_slope;
extern const Trap empty_tensor, constant_lhs, dropped_axes, open_size, zero_divisor;
}  // namespace traps

/// Whether it is the remedy of `constant_lhs`, which folding would undo.
bool disguises_constant(const Value& value);

}  // namespace circlet
