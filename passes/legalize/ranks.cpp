// Legalization patterns that lower a rank: they drop axes of size 1 and merge neighbours that are treated alike.
#include <algorithm>

#include "ir/ops/slicing.h"
#include "passes/legalize/axis_groups.h"
#include "passes/legalize/operands.h"
#include "passes/legalize/patterns.h"

namespace circlet {
namespace {

/// For elementwise operators, and for the batches of BATCH_MATMUL.
Rewrite merge_broadcast_axes(const Match& m, int64_t limit) {
  const Shape& result = m.result().shape();
  const int64_t rank = result.rank();
  std::vector<Expr> operands = m.inputs();
  Roles roles = broadcast_roles(operands, result);
  if (m.root().op == Op::BatchMatMul) std::fill(roles.end() - 2, roles.end(), role_apart);
  const AxisGroups groups = groups_of(roles);
  const int64_t excess = std::ssize(groups) - limit;
  if (excess <= 0) {
    for (Expr& operand : operands) {
      if (operand.rank() > 0 || rank == 0 || result.elements() == 1) operand = merged(operand, groups, rank);
    }
    return as_result(m, reapplied(m, operands)[0]);
  }
  if (m.root().op == Op::BatchMatMul && limit < 3) return {};
  // Too many kinds of axes: the leading ones become alike once the operands are repeated along them.
  const int64_t leading = groups[excess].back() + 1;
  for (Expr& operand : operands) {
    if (operand.shape().elements() == 1) continue;
    const Shape shape = concatenated(result.part(0, leading), operand.shape().widened(rank).part(leading, rank));
    operand = broadcast_to(operand, shape, m.inputs());
  }
  return reapplied(m, operands);
}

Rewrite broadcast_in_steps(const Match& m, int64_t limit) {
  const Expr x = m.input(0);
  const Shape &result = m.result().shape(), start = x.shape().widened(result.rank());
  const AxisGroups groups = groups_of(broadcast_roles({x}, result));
  if (std::ssize(groups) <= limit) {
    Shape shape;
    for (const Ints& group : groups) shape.push_back(gathered(result, group).elements());
    return as_result(m, broadcast_to(merged(x, groups, result.rank()), shape, {x}));
  }
  if (limit < 2) return {};
  const int64_t leading = groups[limit - 2].back() + 1;
  const Shape halfway = concatenated(result.part(0, leading), start.part(leading, result.rank()));
  if (halfway == start || halfway == result) return {};
  return broadcast_to(broadcast_to(x, halfway), result);
}

Rewrite reduce_in_steps(const Match& m, int64_t limit) {
  const Expr x = m.input(0);
  const Op op = m.root().op;
  Ints axes = axes_of(m);
  std::erase_if(axes, [&](int64_t axis) { return x.dim(axis) == 1; });
  if (axes.empty() && is_unfused(m.root())) return as_result(m, x);
  const AxisGroups groups = groups_of(roles_along(x.shape(), axes, 1));
  Ints reduced = iota(0, std::ssize(groups));
  std::erase_if(reduced, [&](int64_t group) { return groups[group].empty() || !contains(axes, groups[group][0]); });
  const Expr few = merged(x, groups, x.rank());
  if (few.rank() <= limit) {
    return as_result(m, reapplied(m, {few, m.builder().ints(reduced)}, {attr::keep_dims(true)})[0]);
  }
  if (m.root().is_quantized() || reduced.size() < 2) return {};
  const Ints& last = groups[reduced.back()];
  std::erase_if(axes, [&](int64_t axis) { return contains(last, axis); });
  return as_result(m, reduce(op, reduce(op, x, last), axes));
}

/// The operators that work along one axis see all those before it as one, and all those after it.
Rewrite merge_around_axis(const Match& m, int64_t limit) {
  if (limit < 3) return {};
  const Node& node = m.root();
  const bool is_attribute = node.op == Op::Concatenation || node.op == Op::Gather;
  const size_t axis_operand = node.op == Op::Split ? 0 : node.inputs.size() - 1;
  const int64_t axis =
      resolve_axis(is_attribute ? node.attributes[attr::axis] : m.input(axis_operand).ints().at(0), data_of(m).rank());
  std::vector<Expr> operands = m.inputs();
  for (size_t i = 0; i < operands.size(); ++i) {
    if (is_data_operand(node.op, i)) operands[i] = around(operands[i], axis);
  }
  if (node.op == Op::Gather) operands[1] = reshape(operands[1], {operands[1].shape().elements()});
  if (!is_attribute) operands[axis_operand] = m.builder().scalar(1, DType::I32);
  std::vector<Expr> results =
      reapplied(m, operands, is_attribute ? node.attributes.with(attr::axis(1)) : node.attributes);
  for (size_t i = 0; i < results.size(); ++i) results[i] = reshape(results[i], node.outputs[i]->type.shape, m.inputs());
  return results;
}

/// The operators that work along the last axis see rows.
Rewrite merge_rows(const Match& m, int64_t limit) {
  if (limit < 2) return {};
  const Node& node = m.root();
  std::vector<Expr> operands = m.inputs();
  const Dim length = node.op == Op::FullyConnected ? operands[1].dim(1) : operands[0].dim(-1);
  const Shape leading = operands[0].shape().part(0, std::max<int64_t>(operands[0].rank() - 1, 0));
  const bool keeps_leading = node.op != Op::FullyConnected || node.attributes[attr::keep_num_dims];
  operands[0] = reshape(operands[0], {keeps_leading ? leading.elements() : m.result().dim(0), length});
  std::vector<Expr> results = reapplied(m, operands, node.attributes.with(attr::keep_num_dims(false)));
  if (!keeps_leading) return results;
  for (Expr& result : results) result = reshape(result, concatenated(leading, {result.dim(1)}), {m.input(0)});
  return results;
}

/// The operands after the first have an entry for each axis. These entries leave an axis as it is.
Ints identity_entries(Op op) {
  if (op == Op::Slice) return {0, -1};
  if (op == Op::StridedSlice) return {0, 0, 1};
  return {op == Op::Tile ? 1 : 0};
}

/// The axes that a slice, a pad or a TILE changes.
Ints changed_axes(const Node& node) {
  const Shape &before = node.inputs[0]->type.shape, &after = node.output()->type.shape;
  const bool slices = node.op == Op::Slice || node.op == Op::StridedSlice;
  const std::vector<AxisRange> ranges = slices ? slice_ranges(node.view()) : std::vector<AxisRange>();
  Ints axes = iota(0, before.rank());
  std::erase_if(axes, [&](int64_t axis) {
    if (!slices) return before[axis] == after[axis];
    return ranges[axis].count == before[axis] && (ranges[axis].step == 1 || before[axis] == 1);
  });
  return axes;
}

/// The matched slice, pad or TILE, but on `x` and only along `axes`. The result has the rank of `x`.
Expr applied_along(const Match& m, Expr x, const Ints& axes) {
  const Node& node = m.root();
  const AxisGroups groups = groups_of(roles_along(x.shape(), axes, role_apart));
  const int64_t identity_index = m.input(1).dim(0).value();
  Ints entries;
  for (const Ints& group : groups) entries.push_back(contains(axes, group[0]) ? group[0] : identity_index);

  std::vector<Expr> operands = m.inputs();
  operands[0] = merged(x, groups, x.rank());
  const Ints identity_values = identity_entries(node.op);
  for (size_t i = 1; i <= identity_values.size(); ++i) {
    const Expr identity_entry = m.builder().filled(operands[i].shape().with({0}, 1).extents(),
                                                   static_cast<double>(identity_values[i - 1]), operands[i].dtype());
    operands[i] = gather(concat({operands[i], identity_entry}, 0), m.builder().ints(entries), 0);
  }
  Attributes attributes = node.attributes;
  if (node.op == Op::StridedSlice) {
    for (const Key<int64_t>& mask : {attr::begin_mask, attr::end_mask, attr::shrink_axis_mask}) {
      const bool identity_bit = mask.name != attr::shrink_axis_mask.name;
      int64_t bits = 0;
      for (size_t i = 0; i < entries.size(); ++i) {
        bits |= (entries[i] == identity_index ? int64_t{identity_bit} : node.attributes[mask] >> entries[i] & 1) << i;
      }
      attributes.set(mask(bits));
    }
  }
  const Expr y = reapplied(m, operands, attributes)[0];

  Shape shape = x.shape();
  for (int64_t group = 0, position = 0; group < std::ssize(groups); ++group) {
    const Dim size = (attributes[attr::shrink_axis_mask] >> group & 1) != 0 ? 1 : y.dim(position++);
    if (entries[group] != identity_index) shape[entries[group]] = size;
  }
  return reshape(y, shape, {x});
}

Rewrite change_axes_in_steps(const Match& m, int64_t limit) {
  Expr x = m.input(0);
  if (m.root().is_quantized() && !same_quantization(x.type(), m.result().type())) return {};
  Ints step;
  for (const int64_t axis : changed_axes(m.root())) {
    if (std::ssize(groups_of(roles_along(x.shape(), {axis}, role_apart))) > limit) return {};
    if (std::ssize(groups_of(roles_along(x.shape(), concatenated(step, {axis}), role_apart))) > limit) {
      x = applied_along(m, x, std::exchange(step, {}));
    }
    step.push_back(axis);
  }
  if (!step.empty()) x = applied_along(m, x, step);
  return x.rank() == m.result().rank() ? x : as_result(m, x);
}

Rewrite fill_flat(const Match& m, int64_t) {
  return as_result(m, filled({m.result().shape().elements()}, m.input(1), m.input(1)));
}

Rewrite scatter_rows(const Match& m, int64_t limit) {
  if (limit < 2) return {};
  const Shape& shape = m.result().shape();
  const Shape table = table_shape(shape, m.input(0));
  const Expr rows = unsqueeze(flat_positions(m, m.input(0), shape), {1});
  const Expr updates = reshape(m.input(1), {rows.dim(0), table[1]});
  return as_result(m, reapplied(m, {rows, updates, sizes_of(m.builder(), table, m.inputs())})[0]);
}

}  // namespace

Rules rank_patterns(const Target& target) {
  using enum Op;
  const auto rank_pattern = [&](std::string name, std::vector<Op> ops, Rewrite (*lower)(const Match&, int64_t limit)) {
    return Rule{std::move(name), m_any_op(std::move(ops)), [target, lower](const Match& m) {
                  const int64_t limit = target.max_rank_of(m.root().op);
                  return limit > 0 ? lower(m, limit) : Rewrite();
                }};
  };
  return {
      rank_pattern("merge_broadcast_axes", concatenated(ops_with(Trait::Elementwise), {BatchMatMul}),
                   merge_broadcast_axes),
      rank_pattern("broadcast_in_steps", {BroadcastTo}, broadcast_in_steps),
      rank_pattern("reduce_in_steps", ops_with(Trait::Reduces), reduce_in_steps),
      rank_pattern("merge_around_axis", {Concatenation, Split, SplitV, Gather, ArgMax, ArgMin, Cumsum},
                   merge_around_axis),
      rank_pattern("merge_rows", {Softmax, LogSoftmax, TopK, FullyConnected}, merge_rows),
      rank_pattern("change_axes_in_steps", {Slice, StridedSlice, Pad, PadV2, MirrorPad, Tile}, change_axes_in_steps),
      rank_pattern("fill_flat", {Fill}, fill_flat),
      rank_pattern("scatter_rows", {ScatterNd}, scatter_rows),
  };
}

}  // namespace circlet
