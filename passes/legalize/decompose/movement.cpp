// Decompositions of data movement operators into other such operators.
#include "ir/analysis/constants.h"
#include "passes/legalize/operands.h"
#include "passes/legalize/patterns.h"

namespace circlet {
namespace {

Rewrite slice_by_strided_slice(const Match& m) {
  const Expr x = m.input(0), begin = cast(m.input(1), DType::I32), size = cast(m.input(2), DType::I32);
  const Expr steps = m.builder().ints(Ints(x.rank(), 1));
  const std::optional<Shape> sizes = known_dims(*size.value());
  if (!sizes) {
    const Expr end = select(size < 0, sizes_of(m.builder(), x.shape(), {x}), begin + size);
    return m.builder().add(Op::StridedSlice, {x, begin, end, steps});
  }
  int64_t to_the_end = 0;
  for (int64_t axis = 0; axis < x.rank(); ++axis) to_the_end |= int64_t{(*sizes)[axis] == -1} << axis;
  return m.builder().add(Op::StridedSlice, {x, begin, begin + size, steps}, {attr::end_mask(to_the_end)});
}

Rewrite reverse_by_slices(const Match& m) {
  Expr x = m.input(0);
  for (const int64_t axis : axes_of(m)) x = slice(x, axis, std::nullopt, std::nullopt, -1);
  return x;
}

Rewrite pack_by_concat(const Match& m) {
  const int64_t axis = m.root().attributes[attr::axis];
  std::vector<Expr> parts = m.inputs();
  for (Expr& part : parts) part = unsqueeze(part, {axis});
  return concat(parts, axis);
}

Rewrite split_by_slices(const Match& m) {
  const Expr x = data_of(m);
  const int64_t axis = resolve_axis(m.input(m.root().op == Op::Split ? 0 : 2).ints().at(0), x.rank());
  // A position after a part with a dynamic dimension is counted from the end.
  const auto bound = [&](const Dim& place) -> std::optional<int64_t> {
    if (place.is_static()) return place.value();
    return place == x.dim(axis) ? std::nullopt : std::optional((place - x.dim(axis)).value());
  };
  std::vector<Expr> parts;
  Dim begin = 0;
  for (const Value* result : m.root().outputs) {
    const Dim end = begin + result->type.shape[axis];
    parts.push_back(begin == end ? slice(x, axis, 0, 0) : slice(x, axis, bound(begin), bound(end)));
    begin = end;
  }
  return parts;
}

Rewrite tile_by_broadcast(const Match& m) {
  const std::optional<Shape> repeats = known_dims(*m.input(1).value());
  if (!repeats) return {};
  Expr x = m.input(0);
  for (int64_t axis = x.rank(); axis-- > 0;) {
    if ((*repeats)[axis] == 1) continue;
    const Dim outer = x.shape().part(0, axis).elements(), inner = x.shape().part(axis, x.rank()).elements();
    const Expr copies = broadcast_to(reshape(x, {outer, 1, inner}), {outer, (*repeats)[axis], inner});
    x = reshape(copies, x.shape().with({axis}, m.result().dim(axis)), {x});
  }
  return x;
}

/// Pads one axis after another with what `border(x, axis, length, is_before)` gives.
Expr bordered(const Match& m, const std::function<Expr(Expr, int64_t, int64_t, bool)>& border) {
  const Ints pads = m.input(1).ints();
  Expr x = m.input(0);
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    std::vector<Expr> parts{x};
    if (const int64_t before = pads[2 * axis]) parts.insert(parts.begin(), border(x, axis, before, true));
    if (const int64_t after = pads[2 * axis + 1]) parts.push_back(border(x, axis, after, false));
    x = concat(parts, axis);
  }
  return x;
}

Rewrite pad_by_concat(const Match& m) {
  const Expr value = m.input(2) ? m.input(2) : m.builder().scalar(0, m.result().dtype());
  return bordered(
      m, [&](Expr x, int64_t axis, int64_t length, bool) { return filled(x.shape().with({axis}, length), value, x); });
}

Rewrite mirror_pad_by_slices(const Match& m) {
  const int64_t skipped = m.root().attributes[attr::mirror_mode] == MirrorMode::Reflect ? 1 : 0;
  return bordered(m, [&](Expr x, int64_t axis, int64_t length, bool is_before) {
    if (!is_before) return slice(x, axis, -1 - skipped, -1 - skipped - length, -1);
    return slice(x, axis, length - 1 + skipped, skipped == 1 ? std::optional<int64_t>(0) : std::nullopt, -1);
  });
}

Rewrite gather_nd_by_gather(const Match& m) {
  const Expr x = m.input(0), indices = m.input(1);
  return as_result(m, gather(reshape(x, table_shape(x.shape(), indices)), flat_positions(m, indices, x.shape()), 0));
}

/// With known indices, each row of the result gathers its update, or a row of zeros. A repeated index takes a
/// further round.
Expr scattered_by_gather(Expr updates, const Ints& positions, int64_t rows) {
  constexpr size_t max_rounds = 16;
  std::vector<Ints> rounds;
  std::vector<size_t> hits(rows);
  for (int64_t update = 0; update < std::ssize(positions); ++update) {
    const int64_t row = positions[update];
    require(0 <= row && row < rows, "an index is out of range");
    if (hits[row] == max_rounds) return {};
    if (hits[row] == rounds.size()) rounds.emplace_back(rows, std::ssize(positions));
    rounds[hits[row]++][row] = update;
  }
  const Expr choices = pad(updates, {0, 1, 0, 0});
  Expr total;
  for (const Ints& sources : rounds) {
    const Expr part = gather(choices, updates.builder().ints(sources), 0);
    total = total ? total + part : part;
  }
  return total;
}

/// Otherwise each row sums the updates that a mask lets through, which takes room for every pair of the two.
Rewrite scatter_nd_by_mask(const Match& m) {
  constexpr int64_t max_bytes = int64_t{1} << 30;
  const Shape table = table_shape(m.result().shape(), m.input(0));
  const Expr positions = flat_positions(m, m.input(0), m.result().shape());
  const Expr updates = reshape(m.input(1), {positions.dim(0), table[1]});
  if (nominal_bytes({DType::I64, {table[0]}}) > max_bytes) return {};
  if (positions.is_constant() && table[0].is_static()) {
    if (const Expr y = scattered_by_gather(updates, positions.ints(), table[0].value())) return as_result(m, y);
  }
  if (nominal_bytes(updates.type().with({positions.dim(0), table[0], table[1]})) > max_bytes) return {};
  const Expr is_hit = equal(unsqueeze(positions, {1, 2}), unsqueeze(counting(table[0], updates), {1}));
  return as_result(m, sum(select(is_hit, unsqueeze(updates, {1}), 0), {0}));
}

/// Along each axis in turn, the update is spread over all places, and those that it does not cover are noted.
Rewrite update_slice_by_select(const Match& m) {
  const Expr whole = m.input(0);
  Expr spread = m.input(1), is_covered;
  if (spread.shape().elements() == 0) return whole;
  for (int64_t axis = 0; axis < whole.rank(); ++axis) {
    if (spread.dim(axis) == whole.dim(axis)) continue;
    const int64_t size = spread.dim(axis).value(), places = whole.dim(axis).value();
    const Expr wanted = cast(slice(m.input(2), 0, axis, axis + 1), DType::I32);
    const Expr offsets =
        m.builder().ints(iota(0, places)) - minimum(maximum(wanted, 0), static_cast<double>(places - size));
    const Expr nearest = minimum(maximum(offsets, 0), static_cast<double>(size - 1));
    const Expr is_inside = unsqueeze(equal(nearest, offsets), other_axes({axis}, whole.rank()));
    spread = gather(spread, nearest, axis);
    is_covered = is_covered ? is_covered & is_inside : is_inside;
  }
  return is_covered ? select(is_covered, spread, whole) : spread;
}

}  // namespace

Rules equivalent_ops() {
  return {
      decomposition("slice_by_strided_slice", {Op::Slice}, slice_by_strided_slice),
      decomposition("reverse_by_slices", {Op::Reverse}, reverse_by_slices),
      decomposition("pack_by_concat", {Op::Pack}, pack_by_concat),
  };
}

Rules movement_decompositions() {
  return {
      decomposition("split_by_slices", {Op::Split, Op::SplitV}, split_by_slices),
      decomposition("tile_by_broadcast", {Op::Tile}, tile_by_broadcast),
      decomposition("pad_by_concat", {Op::Pad, Op::PadV2}, pad_by_concat),
      decomposition("mirror_pad_by_slices", {Op::MirrorPad}, mirror_pad_by_slices),
      decomposition("gather_nd_by_gather", {Op::GatherNd}, gather_nd_by_gather),
      decomposition("scatter_nd_by_mask", {Op::ScatterNd}, scatter_nd_by_mask),
      decomposition("update_slice_by_select", {Op::DynamicUpdateSlice}, update_slice_by_select),
  };
}

Rule select_by_select_v2() {
  return decomposition("select_by_select_v2", {Op::Select},
                       [](const Match& m) -> Rewrite { return select(m.input(0), m.input(1), m.input(2)); });
}

Rule broadcast_by_tile(const Target& target) {
  return {"broadcast_by_tile", m_op(Op::BroadcastTo),
          [tiled = target.row(Op::Tile) ? target.row(Op::Tile)->types : TypeSet()](const Match& m) -> Rewrite {
            if (!tiled.has(m.result().type())) return {};
            const Shape from = m.input(0).shape().widened(m.result().rank());
            Ints counts = m.result().shape().extents();
            for (int64_t axis = 0; axis < from.rank(); ++axis) counts[axis] = from[axis] == 1 ? counts[axis] : 1;
            return m.builder().add(Op::Tile, {reshape(m.input(0), from), m.builder().ints(counts)});
          }};
}

}  // namespace circlet
