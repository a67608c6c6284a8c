#include "passes/layout/permutations.h"

#include <algorithm>

#include "ir/analysis/constants.h"
#include "passes/engine/algebra.h"
#include "passes/engine/pattern.h"

namespace circlet {
namespace {

Ints axes_of_size_one(const Shape& shape) {
  Ints axes = iota(0, shape.rank());
  std::erase_if(axes, [&](int64_t axis) { return shape[axis] != 1; });
  return axes;
}

/// Axes on the two sides of a RESHAPE that span the same elements.
struct AxisGroup {
  Ints from, to;
};

std::optional<std::vector<AxisGroup>> axis_groups(const Shape& from, const Shape& to) {
  const Ints left = other_axes(axes_of_size_one(from), from.rank()),
             right = other_axes(axes_of_size_one(to), to.rank());
  std::vector<AxisGroup> groups;
  auto l = left.begin(), r = right.begin();
  while (l != left.end() && r != right.end()) {
    // The shortest pair of runs with equal products.
    std::optional<AxisGroup> group;
    for (auto l_end = l + 1; !group; ++l_end) {
      for (auto r_end = r; r_end != right.end() && !group;) {
        const AxisGroup candidate{{l, l_end}, {r, ++r_end}};
        if (gathered(from, candidate.from).elements() == gathered(to, candidate.to).elements()) group = candidate;
      }
      if (!group && l_end == left.end()) return std::nullopt;
    }
    l += std::ssize(group->from);
    r += std::ssize(group->to);
    groups.push_back(std::move(*group));
  }
  return l == left.end() && r == right.end() ? std::optional(groups) : std::nullopt;
}

}  // namespace

Ints effective_permutation(const Ints& perm, const Shape& shape) {
  Ints effective = perm;
  std::erase_if(effective, [&](int64_t axis) { return shape[axis] == 1; });
  return effective;
}

bool moves_data(const Ints& perm, const Shape& shape) {
  return !std::ranges::is_sorted(effective_permutation(perm, shape));
}

Ints permutation_without(const Ints& perm, const Ints& dropped) {
  Ints result;
  for (const int64_t axis : perm) {
    if (contains(dropped, axis)) continue;
    result.push_back(axis - std::ranges::count_if(dropped, [&](int64_t other) { return other < axis; }));
  }
  return result;
}

Ints permutation_with(const Ints& perm, const Ints& inserted, int64_t rank) {
  const Ints others = other_axes(inserted, rank);
  Ints result = iota(0, rank);
  for (size_t i = 0; i < others.size(); ++i) result[others[i]] = others[perm[i]];
  return result;
}

Ints own_permutation(const Ints& perm, int64_t rank) {
  return perm.empty() ? iota(0, rank) : permutation_without(perm, iota(0, std::ssize(perm) - rank));
}

std::optional<Ints> permutation_across_reshape(const Ints& perm, const Shape& from, const Shape& to) {
  const std::optional<std::vector<AxisGroup>> groups = from.elements() != 0 ? axis_groups(from, to) : std::nullopt;
  if (!groups) return std::nullopt;
  const Ints effective = effective_permutation(perm, from);
  Ints crossed;
  for (auto next = effective.begin(); next != effective.end();) {
    const auto group = std::ranges::find(*groups, *next, [](const AxisGroup& g) { return g.from[0]; });
    if (group == groups->end() || effective.end() - next < std::ssize(group->from) ||
        !std::equal(group->from.begin(), group->from.end(), next)) {
      return std::nullopt;
    }
    crossed = concatenated(std::move(crossed), group->to);
    next += std::ssize(group->from);
  }
  const Ints ones = axes_of_size_one(to);
  return permutation_with(permutation_without(crossed, ones), ones, to.rank());
}

Transposition as_transposition(const Value* value) {
  Transposition result{value, iota(0, value->type.shape.rank())};
  while (const Node* node = defining_op(result.source, Op::Transpose)) {
    result = {node->inputs[0], gathered(*constant_ints(*node->inputs[1]), result.perm)};
  }
  return result;
}

bool is_unfused_transpose(const Node& node) { return node.op == Op::Transpose && is_unfused(node); }

Expr in_layout(Expr x, const Ints& perm) {
  const int64_t rank = std::ssize(perm);
  if (x.rank() < rank && x.shape().elements() == 1) return x;
  const Ints own = own_permutation(perm, x.rank());
  const auto [source, earlier] = as_transposition(x.value());
  return reshape(transpose(x.builder()(source), gathered(earlier, own)), gathered(x.shape().widened(rank), perm));
}

}  // namespace circlet
