// The operators that write into a tensor at indices.
//
// SCATTER_ND only adds to zeros, which cannot replace an infinity. So it places the numbers of the updates, and a
// GATHER moves the data. With constant indices only that GATHER is left.
#include <algorithm>

#include "frontend/onnx/builders/dims.h"
#include "frontend/onnx/builders/indices.h"
#include "frontend/onnx/lowering.h"
#include "frontend/onnx/scope.h"
#include "ir/analysis/constants.h"
#include "ir/ops/slicing.h"

namespace circlet::from_onnx {
namespace {

/// A vector, made to broadcast along the first axis of x.
Expr per_row(Expr vector, Expr x) { return unsqueeze(vector, iota(1, x.rank())); }

/// For each row of `data`, the sum of the `values` whose target it is.
Expr sum_by_target(Expr values, Expr targets, Expr data) {
  Builder& builder = data.builder();
  const Shape shape = concatenated(Shape{data.dim(0)}, values.shape().part(1, values.rank()));
  return builder.add(Op::ScatterNd, {unsqueeze(targets, {1}), values, sizes_of(builder, shape, {data, values})});
}

/// The updates in the order of their targets. Those with one target form a run, and keep their order within it.
struct Runs {
  explicit Runs(Expr unsorted) { std::tie(targets, perm) = top_k(unsorted, dim_of(unsorted, 0)); }

  /// For each row of `data`, the label of the update that ends its run, or -1.
  Expr last_labels(Expr labels, Expr data) const {
    const Expr following = slice(concat({targets, data.builder().ints({-1})}, 0), 0, 1, {});
    const Expr ends_run = cast(not_equal(targets, following), DType::I32);
    return sum_by_target(ends_run * (labels + 1), targets, data) - 1;
  }

  Expr targets, perm;
};

Expr replaced(Expr data, Expr targets, Expr updates) {
  const Runs runs(targets);
  const Expr winner = runs.last_labels(runs.perm, data), moved = winner + dim_of(data, 0);
  const Expr own = positions(winner, 0), sources = select(winner < 0, own, moved);
  return gather(concat({data, updates}, 0), sources, 0);
}

Expr reduced(Op op, Expr data, Expr targets, Expr updates) {
  const Runs runs(targets);
  const Expr totals = running_totals(gather(updates, runs.perm, 0), 0, [&](Expr earlier, Expr later, int64_t apart) {
    const Expr before = slice(runs.targets, 0, 0, -apart), both = apply(op, earlier, later);
    return select(per_row(equal(before, slice(runs.targets, 0, apart, {})), later), both, later);
  });
  const Expr last = runs.last_labels(positions(targets, 0), data);
  const Expr combined = apply(op, data, gather(totals, maximum(last, 0), 0));
  return select(per_row(last < 0, data), data, combined);
}

/// Writes updates[i] to the slice of x at the i-th coordinates, which broadcast to the leading axes of `updates`.
Expr scatter(Call& call, Expr x, const std::vector<Expr>& coordinates, Expr given) {
  const std::string_view reduction = call.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  const int64_t depth = std::ssize(coordinates);
  const Expr flat = flat_index(x, coordinates);
  require(may_equal(given.shape(), concatenated(flat.shape(), x.shape().part(depth, x.rank()))),
          "the updates {} do not fit the indices and the input {}", given.shape(), x.shape());
  if (given.shape().elements() == 0) return x;
  const Expr data = flatten_leading(x, depth), targets = flatten_leading(flat, flat.rank());
  const Expr updates = flatten_leading(given, flat.rank());
  if (reduction == "none") return reshape_like(replaced(data, targets, updates), x);
  if (reduction != "add" && reduction != "mean") {
    const Op op = reduction == "mul" ? Op::Mul : reduction == "max" ? Op::Maximum : Op::Minimum;
    return reshape_like(reduced(op, data, targets, updates), x);
  }
  const Expr total = data + sum_by_target(updates, targets, data);
  if (reduction == "add") return reshape_like(total, x);
  const Expr ones = broadcast_to(call.builder().scalar(1, DType::I32), targets.shape(), {targets});
  const Expr counts = per_row(cast(sum_by_target(ones, targets, data) + 1, x.dtype()), data);
  return reshape_like(apply(is_float(x.dtype()) ? Op::Div : Op::FloorDiv, total, counts), x);
}

/// Whether its elements are 0, 1, 2 and so on.
bool counts_up(const Value* x) {
  for (const Node* node = x->producer; node; x = node->inputs[0], node = x->producer) {
    if (node->op == Op::Range)
      return constant_scalar(*node->inputs[0]) == 0.0 && constant_scalar(*node->inputs[2]) == 1.0;
    const auto is_prefix = [](const AxisRange& range) { return range.begin == 0 && range.step == 1; };
    const bool takes_prefix = node->op == Op::StridedSlice && node->inputs[0]->type.shape.rank() == 1 &&
                              is_prefix(slice_ranges(node->view())[0]);
    if (node->op != Op::Reshape && !takes_prefix && !(node->op == Op::Cast && x->type.dtype == DType::I64))
      return false;
  }
  return x->constant && constant_ints(*x) == iota(0, x->constant->size());
}

/// Whether the indices are each element's own, as PyTorch writes them for `x[..., :n] = updates`.
bool is_own_grid(const Value& indices) {
  const Node* grid = indices.producer;
  const int64_t rank = indices.type.shape.rank() - 1;
  if (!grid || grid->op != Op::Concatenation || std::ssize(grid->inputs) != rank ||
      grid->attributes[attr::axis] != rank)
    return false;
  return std::ranges::all_of(iota(0, rank), [&](int64_t axis) {
    const Value* part = grid->inputs[axis];
    const Shape whole = part->type.shape.part(0, rank);
    if (part->producer && part->producer->op == Op::Reshape && part->producer->inputs[0]->type.shape == whole)
      part = part->producer->inputs[0];
    if (part->type.shape != whole) return false;
    if (part->producer && part->producer->op == Op::BroadcastTo) part = part->producer->inputs[0];
    return part->type.shape.widened(rank) == Shape(Ints(rank, 1)).with({axis}, whole[axis]) && counts_up(part);
  });
}

/// x with its leading corner replaced. Empty unless the two differ along the last axis at most.
Expr with_corner(Call& call, Expr x, Expr updates) {
  if (updates.shape() == x.shape()) return updates;
  // The rest may be empty, which a runtime need not take. It is gone once the cache has a fixed size.
  if (!call.import().options.has_unpadded_cache || updates.shape().with({-1}, 1) != x.shape().with({-1}, 1)) return {};
  return concat({updates, part_of(x, x.rank() - 1, dim_of(updates, -1), dim_of(x, -1) - dim_of(updates, -1))}, -1);
}

Expr lower_scatter_nd(Call& call) {
  const Expr x = call.input(0), given = call.input(1);
  const int64_t depth = given.dim(-1).value();
  require(0 < depth && depth <= x.rank(), "indices {} do not fit the input {}", given.shape(), x.shape());
  if (depth == x.rank() && call.find<std::string>("reduction").value_or("none") == "none" &&
      is_own_grid(*given.value())) {
    if (const Expr whole = with_corner(call, x, call.input(2))) return whole;
  }
  std::vector<Expr> coordinates = split(from_start(given, x, iota(0, depth)), -1, depth);
  for (Expr& coordinate : coordinates) coordinate = squeeze(coordinate, {-1});
  return scatter(call, x, coordinates, call.input(2));
}

Expr lower_scatter_elements(Call& call) {
  const Expr x = call.input(0);
  const int64_t axis = resolve_axis(call.integer("axis", 0), x.rank());
  const Expr indices = from_start(call.input(1), x, {axis});
  require(indices.rank() == x.rank(), "indices {} do not fit the input {}", indices.shape(), x.shape());
  std::vector<Expr> coordinates;
  for (const int64_t along : iota(0, x.rank())) {
    coordinates.push_back(along == axis ? indices : positions(indices, along));
  }
  return scatter(call, x, coordinates, call.input(2));
}

/// Each place of the cache works out which update, if any, it takes.
Expr lower_tensor_scatter(Call& call) {
  const Expr cache = call.input(0), update = call.input(1), starts = call.optional_input(2);
  const int64_t axis = resolve_axis(call.integer("axis", -2), cache.rank());
  require(axis > 0 && may_equal(update.shape().with({axis}, 1), cache.shape().with({axis}, 1)),
          "the update {} does not fit the cache {} along axis {}", update.shape(), cache.shape(), axis);
  Expr offset = positions(cache, axis);
  if (starts) offset = offset - per_row(cast(starts, DType::I32), cache);
  if (call.choice("mode", {"linear", "circular"}) == "circular") {
    offset = apply(Op::FloorMod, offset, dim_of(cache, axis));
  }
  const Expr last = dim_of(update, axis) - 1, nearest = minimum(maximum(offset, 0), last);
  std::vector<Expr> coordinates;
  for (const int64_t along : iota(0, axis + 1)) {
    coordinates.push_back(squeeze(along == axis ? nearest : positions(cache, along), iota(axis + 1, cache.rank())));
  }
  const Expr written = gather_at(update, coordinates);
  return select(equal(offset, nearest), written, cache);
}

}  // namespace

Lowerings scatter_lowerings() {
  constexpr std::string_view limits = "The reductions mul, max and min need a static number of updates.";
  return {
      {"Scatter", lower_scatter_elements},
      {"ScatterElements", lower_scatter_elements, limits},
      {"ScatterND", lower_scatter_nd, limits},
      {"TensorScatter", lower_tensor_scatter},
  };
}

}  // namespace circlet::from_onnx
