// The operators that pick elements by their indices.
#include "frontend/onnx/lowering.h"
#include "frontend/onnx/sizes.h"

namespace circlet::from_onnx {
namespace {

Expr lower_gather(Call& call) {
  const Expr x = call.input(0);
  const int64_t axis = resolve_axis(call.integer("axis", 0), x.rank());
  return gather(x, from_start(call.input(1), x, {axis}), axis);
}

/// A GATHER from the flattened input.
Expr lower_gather_elements(Call& call) {
  const Expr x = call.input(0);
  const int64_t axis = resolve_axis(call.integer("axis", 0), x.rank());
  const Expr indices = from_start(call.input(1), x, {axis});
  require(indices.rank() == x.rank(), "indices {} do not fit the input {}", indices.shape(), x.shape());
  // With `axis` outermost, an index that is out of range cannot land in another row.
  const bool checked = indices.is_constant() && x.dim(axis).is_static();
  const Ints order = move_axis(axis, checked ? axis : 0, x.rank());
  Expr flat;
  for (const int64_t along : order) {
    if (along != axis) {
      const Dim spare = x.dim(along) - indices.dim(along);
      require(!spare.is_static() || spare.value() >= 0, "indices {} reach past {}", indices.shape(), x.shape());
      if (x.dim(along) == 1) continue;
    }
    const Expr coordinate = along == axis ? indices : cast(positions(indices, along), indices.dtype());
    flat = flat ? flat * cast(size_of(x, along), indices.dtype()) + coordinate : coordinate;
  }
  return gather(reshape(transpose(x, order), {x.shape().elements()}), flat, 0);
}

Expr lower_gather_nd(Call& call) {
  const Expr x = call.input(0), given = call.input(1);
  const int64_t batch = call.integer("batch_dims", 0), depth = given.dim(-1).value();
  require(0 <= batch && batch < given.rank() && depth > 0 && batch + depth <= x.rank() &&
              may_equal(given.shape().part(0, batch), x.shape().part(0, batch)),
          "indices {} with {} batch axes do not fit the input {}", given.shape(), batch, x.shape());
  const Expr indices = from_start(given, x, iota(batch, batch + depth));
  std::vector<Expr> coordinates;
  for (int64_t axis = 0; axis < batch; ++axis) {
    const Expr own = cast(positions(indices, axis), indices.dtype());
    coordinates.push_back(broadcast_to(own, indices.shape().with({-1}, 1), {indices}));
  }
  coordinates.push_back(indices);
  return call.builder().add(Op::GatherNd, {x, concat(coordinates, -1)});
}

Expr lower_trilu(Call& call) {
  const Expr x = call.input(0), k = call.optional_input(1);
  const std::vector<Expr> shift = k ? sizes_in(k, x) : std::vector{call.builder().ints({0})};
  require(shift.size() == 1, "k must be one number");
  const Expr row = positions(x, -2), diagonal = positions(x, -1) - row;
  return select(call.flag("upper", true) ? diagonal >= shift[0] : diagonal <= shift[0], x, 0);
}

}  // namespace

Lowerings indexing_lowerings() {
  static constexpr Lowering table[] = {
      {"Gather", lower_gather},
      {"GatherElements", lower_gather_elements},
      {"GatherND", lower_gather_nd},
      {"Trilu", lower_trilu},
  };
  return table;
}

}  // namespace circlet::from_onnx
