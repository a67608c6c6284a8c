// Legalization patterns that cut an operator with a dimension above the target's limit into tiles: each reads slices of
// the operands, and a CONCATENATION joins their results. Slices of that become its parts again, so in the end only
// inputs and outputs are long.
#include <algorithm>
#include <numeric>

#include "ir/ops/slicing.h"
#include "ir/ops/window.h"
#include "passes/engine/algebra.h"
#include "passes/legalize/dimensions/parallel_axes.h"
#include "passes/legalize/operands.h"
#include "passes/legalize/patterns.h"

namespace circlet {
namespace {

using TileBuilder = std::function<Expr(int64_t begin, int64_t end)>;

/// Cuts `length` into as few tiles of up to `longest` as it can, of about one size.
std::vector<Expr> tiles(const Dim& length, int64_t longest, const TileBuilder& build) {
  constexpr int64_t max_tiles = 4096;
  require<Unsupported>(longest > 0, "no tile is small enough");
  const int64_t count = ceil_div(length, longest).value(), size = ceil_div(length, count).value();
  require<Unsupported>(count <= max_tiles, "it would take {} tiles, above the limit of {}", count, max_tiles);
  std::vector<Expr> parts;
  for (int64_t begin = 0; begin < length.value(); begin += size)
    parts.push_back(build(begin, std::min(begin + size, length.value())));
  return parts;
}

/// A slice that also takes its share of a constant's scales.
Expr tile_of(Expr x, int64_t axis, int64_t begin, int64_t end) {
  if (!x || axis == no_axis || x.dim(axis) == 1) return x;
  const auto& quantization = x.type().quantization;
  if (!x.is_constant() || !quantization || !quantization->is_per_axis()) return slice(x, axis, begin, end);
  Quantization share = *quantization;
  if (share.axis == axis)
    share = {gathered(share.scales, iota(begin, end)), gathered(share.zero_points, iota(begin, end)), axis};
  const Expr integers = slice(x.builder().constant(*x.value()->constant), axis, begin, end);
  require<Unsupported>(integers.is_constant(), "its weights cannot be cut");
  return x.builder().constant(*integers.value()->constant, std::make_shared<const Quantization>(std::move(share)));
}

Ints long_axes(const Shape& shape, int64_t limit) {
  Ints axes = iota(0, shape.rank());
  std::erase_if(axes, [&](int64_t axis) { return shape[axis].value() <= limit; });
  return axes;
}

int64_t axis_option(const Node& node) {
  return resolve_axis(node.attributes[attr::axis], node.inputs[0]->type.shape.rank());
}

Rewrite tile_parallel_axis(const Match& m, int64_t limit) {
  const Ints candidates = long_axes(m.result().shape(), limit);
  // Long along its own axis, a CONCATENATION is tiles already.
  if (m.root().op == Op::Concatenation && contains(candidates, axis_option(m.root()))) return {};
  for (const int64_t axis : candidates) {
    const std::optional<Ints> axes = parallel_axes(m.root(), axis);
    if (!axes) continue;
    const TileBuilder build = [&](int64_t begin, int64_t end) {
      std::vector<Expr> operands = m.inputs();
      for (size_t i = 0; i < operands.size(); ++i) operands[i] = tile_of(operands[i], (*axes)[i], begin, end);
      return reapplied(m, operands)[0];
    };
    return concat(tiles(m.result().dim(axis), limit, build), axis);
  }
  return {};
}

/// Each tile reads what its windows cover, so neighbours overlap.
Rewrite tile_windows(const Match& m, int64_t limit) {
  const Expr x = m.input(0);
  const auto windows = windows_of(m.root().view());
  const int64_t axis = x.dim(1).value() > limit ? 1 : 2, length = x.dim(axis).value();
  const Padding padding = m.root().attributes[attr::padding];
  const auto [top, bottom] = windows[0].pads(x.dim(1).value(), padding);
  const auto [left, right] = windows[1].pads(x.dim(2).value(), padding);
  const Ints whole_pads{0, 0, top, bottom, left, right, 0, 0};
  const bool can_pad = m.root().op != Op::AveragePool2D && !(m.root().op == Op::MaxPool2D && m.root().is_quantized());
  if (length <= limit || (!can_pad && whole_pads != Ints(8, 0))) return {};
  const Window& window = windows[axis - 1];
  const TileBuilder build = [&](int64_t begin, int64_t end) {
    const int64_t first = begin * window.stride - whole_pads[2 * axis];
    const int64_t last = (end - 1) * window.stride + window.reach() - whole_pads[2 * axis];
    Ints pads = whole_pads;
    pads[2 * axis] = std::max<int64_t>(-first, 0);
    pads[2 * axis + 1] = std::max<int64_t>(last - length, 0);
    std::vector<Expr> operands = m.inputs();
    operands[0] = pad(slice(x, axis, std::max<int64_t>(first, 0), std::min(last, length)), pads,
                      m.root().op == Op::MaxPool2D ? std::numeric_limits<float>::lowest() : 0);
    return reapplied(m, operands, m.root().attributes.with(attr::padding(Padding::Valid)))[0];
  };
  return concat(tiles(m.result().dim(axis), window.placements(limit, Padding::Valid).value(), build), axis);
}

/// A product over a long axis is the sum of the products over its tiles.
Rewrite tile_depth(const Match& m, int64_t limit) {
  const Node& node = m.root();
  const Expr lhs = m.input(0), rhs = m.input(1);
  const int64_t left = lhs.rank() - (node.attributes[attr::adjoint_lhs] ? 2 : 1);
  const int64_t right = rhs.rank() - (node.op == Op::BatchMatMul && !node.attributes[attr::adjoint_rhs] ? 2 : 1);
  if (node.is_quantized() || lhs.dim(left) != rhs.dim(right) || lhs.dim(left).value() <= limit) return {};
  Expr total;
  tiles(lhs.dim(left), limit, [&](int64_t begin, int64_t end) {
    std::vector<Expr> operands{slice(lhs, left, begin, end), slice(rhs, right, begin, end)};
    if (m.input(2) && !total) operands.push_back(m.input(2));
    const Expr product = reapplied(m, operands, node.attributes.with(attr::activation(Activation::None)))[0];
    return total = total ? total + product : product;
  });
  return activate(total, node.attributes[attr::activation]);
}

Rewrite tile_reduced_axis(const Match& m, int64_t limit) {
  const Expr x = m.input(0);
  const Op op = m.root().op;
  for (const int64_t axis : axes_of(m)) {
    const int64_t length = x.dim(axis).value();
    if (length <= limit || (op == Op::Mean && !is_float(x.dtype()))) continue;
    const TileBuilder build = [&](int64_t begin, int64_t end) {
      const Expr part = reduce(op, slice(x, axis, begin, end), axes_of(m));
      return op == Op::Mean ? part * (static_cast<double>(end - begin) / static_cast<double>(length)) : part;
    };
    return as_result(m, reduce(op == Op::Mean ? Op::Sum : op, concat(tiles(length, limit, build), axis), {axis}));
  }
  return {};
}

/// Every tile of the table is looked up, and the last one that begins at or before the index counts.
Rewrite tile_table(const Match& m, int64_t limit) {
  const Expr table = m.input(0), indices = m.input(1);
  const int64_t axis = axis_option(m.root());
  if (table.dim(axis).value() <= limit) return {};
  const Expr aligned = reshape(indices, concatenated(indices.shape(), Shape(table.rank() - axis - 1, 1)));
  Expr found;
  tiles(table.dim(axis), limit, [&](int64_t begin, int64_t end) {
    const auto first = static_cast<double>(begin), last = static_cast<double>(end - 1);
    const Expr rows = gather(tile_of(table, axis, begin, end), minimum(maximum(indices, first), last) - first, axis);
    return found = found ? select(aligned >= first, rows, found) : rows;
  });
  return found;
}

/// One STRIDED_SLICE, which keeps every axis.
Expr sliced(Expr x, const std::vector<AxisRange>& ranges) {
  Ints begins, ends, steps;
  bool is_whole = true;
  for (int64_t axis = 0; const auto& [begin, count, step, dropped] : ranges) {
    const int64_t end = begin.value() + (count.value() - 1) * step + (step > 0 ? 1 : -1),
                  length = x.dim(axis++).value();
    begins.push_back(begin.value());
    ends.push_back(end < 0 ? -length - 1 : end);
    steps.push_back(step);
    is_whole &= count == length && step == 1;
  }
  Builder& builder = x.builder();
  return is_whole ? x
                  : builder.add(Op::StridedSlice, {x, builder.ints(begins), builder.ints(ends), builder.ints(steps)});
}

/// The same, but from the parts of a CONCATENATION along `axis`, if `x` is one.
Expr sliced_from_parts(Expr x, std::vector<AxisRange> ranges, int64_t axis) {
  const Node* joint = defining_op(x.value(), Op::Concatenation);
  if (!joint || axis_option(*joint) != axis) return sliced(x, ranges);
  AxisRange& range = ranges[axis];
  Dim left = range.count;
  std::vector<Expr> parts;
  for (const Value* part : joint->inputs) {
    const Dim& length = part->type.shape[axis];
    range.count = min(max(ceil_div(length - range.begin, range.step), 0), left);
    if (range.count != 0) parts.push_back(sliced(x.builder()(part), ranges));
    range.begin = range.begin + range.count * range.step - length;
    left = left - range.count;
  }
  return concat(parts, axis);
}

/// Along a long axis, a slice reads tiles and gives tiles.
Rewrite tile_slice(const Match& m, int64_t limit) {
  const std::vector<AxisRange> ranges = slice_ranges(m.root().view());
  const Node* joint = defining_op(m.input(0).value(), Op::Concatenation);
  Ints axes = long_axes(m.input(0).shape(), limit);
  if (joint && contains(axes, axis_option(*joint))) {
    axes = {axis_option(*joint)};
  } else {
    std::erase_if(axes, [&](int64_t axis) { return ranges[axis].count.value() <= limit; });
  }
  if (axes.empty() || ranges[axes[0]].step < 0 || m.result().shape().elements() == 0) return {};
  const int64_t axis = axes[0];
  const AxisRange& range = ranges[axis];
  const TileBuilder build = [&](int64_t begin, int64_t end) {
    std::vector<AxisRange> part = ranges;
    part[axis] = {range.begin + begin * range.step, end - begin, range.step};
    return sliced_from_parts(m.input(0), part, axis);
  };
  return as_result(m, concat(tiles(range.count, limit, build), axis));
}

/// The long parts of a CONCATENATION become tiles.
Rewrite tile_parts(const Match& m, int64_t limit) {
  const int64_t axis = axis_option(m.root());
  std::vector<Expr> parts;
  for (const Expr& part : m.inputs()) {
    if (part.dim(axis) == 0) continue;
    parts = concatenated(
        parts, tiles(part.dim(axis), limit, [&](int64_t begin, int64_t end) { return slice(part, axis, begin, end); }));
  }
  return parts.size() > m.root().inputs.size() ? concat(parts, axis) : Expr();
}

/// Where the axes before one of the operand and one of the result hold as many elements, both can be cut into runs of
/// the same elements.
Rewrite tile_reshape(const Match& m, int64_t limit) {
  const Ints from = m.input(0).shape().extents(), to = m.result().shape().extents();
  const Ints from_strides = strides_of(from), to_strides = strides_of(to);
  for (int64_t i = 0; i < std::ssize(from); ++i) {
    for (int64_t j = 0; j < std::ssize(to); ++j) {
      if (from[i] * from_strides[i] != to[j] * to_strides[j] || std::min(from[i], to[j]) <= 1) continue;
      const int64_t run = std::lcm(from_strides[i], to_strides[j]), runs = from[i] * from_strides[i] / run;
      const int64_t from_step = run / from_strides[i], to_step = run / to_strides[j];
      // A long axis that follows in the same run can be cut only once this one has become 1.
      const auto hides_long_axis = [&](const Ints& extents, int64_t axis) {
        return from[i] != to[j] &&
               std::any_of(extents.begin() + axis, extents.end(), [&](int64_t n) { return n > limit; });
      };
      const bool is_long = std::max(from[i], to[j]) > limit;
      if (runs == 1 || !(is_long || hides_long_axis(from, i) || hides_long_axis(to, j))) continue;
      const TileBuilder build = [&](int64_t begin, int64_t end) {
        return reshape(slice(m.input(0), i, begin * from_step, end * from_step),
                       Shape(to).with({j}, (end - begin) * to_step));
      };
      return concat(tiles(runs, is_long ? std::max<int64_t>(limit / std::max(from_step, to_step), 1) : 1, build), j);
    }
  }
  return {};
}

/// BROADCAST_TO and FILL, whose operand gives their shape.
Rewrite tile_repetition(const Match& m, int64_t limit) {
  const Shape& shape = m.result().shape();
  const Ints axes = long_axes(shape, limit);
  const Expr x = reshape(data_of(m), data_of(m).shape().widened(shape.rank()));
  const TileBuilder build = [&](int64_t begin, int64_t end) {
    return broadcast_to(tile_of(x, axes[0], begin, end), shape.with({axes[0]}, end - begin));
  };
  return axes.empty() ? Expr() : concat(tiles(shape[axes[0]], limit, build), axes[0]);
}

}  // namespace

Rules tiling_patterns(const Target& target) {
  using enum Op;
  const auto pattern = [limit = target.max_dimension](std::string name, const Pattern& node,
                                                      Rewrite (*tile)(const Match&, int64_t)) {
    return Rule{std::move(name), node, [=](const Match& m) { return tile(m, limit); }};
  };
  return {
      pattern("tile_parallel_axis", m_any_op(), tile_parallel_axis),
      pattern("tile_windows", m_any_op({Conv2D, DepthwiseConv2D, AveragePool2D, MaxPool2D}), tile_windows),
      pattern("tile_depth", m_any_op({FullyConnected, Conv2D, BatchMatMul}), tile_depth),
      pattern("tile_reduced_axis", m_op(ops_with(Trait::Reduces)), tile_reduced_axis),
      pattern("tile_table", m_op(Gather), tile_table),
      pattern("tile_slice", m_op({Slice, StridedSlice}), tile_slice),
      pattern("tile_parts", m_op(Concatenation), tile_parts),
      pattern("tile_reshape", m_op(Reshape), tile_reshape),
      pattern("tile_repetition", m_op({BroadcastTo, Fill}), tile_repetition),
      decomposition_named("softmax_by_exp"),
  };
}

}  // namespace circlet
