// Neighbouring axes that an operator treats alike can be merged into one, or cut up anew.
#pragma once

#include <vector>

#include "ir/build/builder.h"

namespace circlet {

/// What an operator does with each axis. Equal numbers mean that it treats them alike.
using Roles = Ints;
inline constexpr int64_t role_dropped = -1, role_apart = -2;

/// `role` for each of `axes`, and one other role for the rest.
Roles roles_along(const Shape& shape, const Ints& axes, int64_t role);
/// The role of an axis is the set of operands that are repeated along it.
Roles broadcast_roles(const std::vector<Expr>& operands, const Shape& result);

/// The axes that become one, for each axis that is left. There is at least one.
using AxisGroups = std::vector<Ints>;
AxisGroups groups_of(const Roles& roles);

/// `x` is first widened to `rank`.
Expr merged(Expr x, const AxisGroups& groups, int64_t rank);

}  // namespace circlet
