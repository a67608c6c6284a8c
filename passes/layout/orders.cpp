#include "passes/layout/orders.h"

#include <algorithm>

#include "ir/contents.h"
#include "ir/formulas.h"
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
        if (pick(from, candidate.from).elements() == pick(to, candidate.to).elements()) group = candidate;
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

Ints effective_order(const Ints& order, const Shape& shape) {
  Ints effective = order;
  std::erase_if(effective, [&](int64_t axis) { return shape[axis] == 1; });
  return effective;
}

bool moves_data(const Ints& order, const Shape& shape) {
  return !std::ranges::is_sorted(effective_order(order, shape));
}

Ints order_without(const Ints& order, const Ints& dropped) {
  Ints result;
  for (const int64_t axis : order) {
    if (contains(dropped, axis)) continue;
    result.push_back(axis - std::ranges::count_if(dropped, [&](int64_t other) { return other < axis; }));
  }
  return result;
}

Ints order_with(const Ints& order, const Ints& inserted, int64_t rank) {
  const Ints others = other_axes(inserted, rank);
  Ints result = iota(0, rank);
  for (size_t i = 0; i < others.size(); ++i) result[others[i]] = others[order[i]];
  return result;
}

Ints own_order(const Ints& order, int64_t rank) {
  return order.empty() ? iota(0, rank) : order_without(order, iota(0, std::ssize(order) - rank));
}

std::optional<Ints> order_across_reshape(const Ints& order, const Shape& from, const Shape& to) {
  const std::optional<std::vector<AxisGroup>> groups = from.elements() != 0 ? axis_groups(from, to) : std::nullopt;
  if (!groups) return std::nullopt;
  const Ints effective = effective_order(order, from);
  Ints crossed;
  for (auto next = effective.begin(); next != effective.end();) {
    const auto group = std::ranges::find(*groups, *next, [](const AxisGroup& g) { return g.from[0]; });
    if (group == groups->end() || effective.end() - next < std::ssize(group->from) ||
        !std::equal(group->from.begin(), group->from.end(), next)) {
      return std::nullopt;
    }
    crossed = joined(std::move(crossed), group->to);
    next += std::ssize(group->from);
  }
  const Ints ones = axes_of_size_one(to);
  return order_with(order_without(crossed, ones), ones, to.rank());
}

Transposition as_transposition(const Value* value) {
  Transposition result{value, iota(0, value->type.shape.rank())};
  while (const Node* node = plain_producer(result.source, Op::Transpose)) {
    result = {node->inputs[0], pick(*constant_ints(*node->inputs[1]), result.order)};
  }
  return result;
}

bool is_plain_transpose(const Node& node) { return node.op == Op::Transpose && is_plain(node); }

Expr in_layout(Expr x, const Ints& order) {
  const int64_t rank = std::ssize(order);
  if (x.rank() < rank && x.shape().elements() == 1) return x;
  const Ints own = own_order(order, x.rank());
  const auto [source, earlier] = as_transposition(x.value());
  return reshape(transpose(x.builder()(source), pick(earlier, own)), pick(x.shape().widened(rank), order));
}

}  // namespace circlet
