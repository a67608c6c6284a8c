#include "passes/legalize/axis_groups.h"

#include "ir/build/op_builders.h"

namespace circlet {

AxisGroups groups_of(const Roles& roles) {
  AxisGroups groups;
  for (const int64_t axis : iota(0, std::ssize(roles))) {
    if (roles[axis] == role_dropped) continue;
    if (groups.empty() || roles[axis] == role_apart || roles[axis] != roles[groups.back()[0]]) groups.emplace_back();
    groups.back().push_back(axis);
  }
  return groups.empty() ? AxisGroups(1) : groups;
}

Expr merged(Expr x, const AxisGroups& groups, int64_t rank) {
  Shape shape;
  for (const Ints& group : groups) shape.push_back(gathered(x.shape().widened(rank), group).elements());
  return reshape(x, shape);
}

Roles roles_along(const Shape& shape, const Ints& axes, int64_t role) {
  Roles roles;
  for (const Dim& size : shape) roles.push_back(size == 1 ? role_dropped : 0);
  for (const int64_t axis : axes) roles[axis] = role;
  return roles;
}

Roles broadcast_roles(const std::vector<Expr>& operands, const Shape& result) {
  Roles roles = roles_along(result, {}, 0);
  for (size_t i = 0; i < operands.size(); ++i) {
    const Shape shape = operands[i].shape().widened(result.rank());
    for (size_t axis = 0; axis < roles.size(); ++axis) {
      if (roles[axis] < 0 || shape[axis] == result[axis]) continue;
      roles[axis] = shape[axis] == 1 ? roles[axis] | int64_t{1} << i : role_apart;
    }
  }
  return roles;
}

}  // namespace circlet
