// The operators that gather elements by their indices.
#include "frontend/onnx/builders/dims.h"
#include "frontend/onnx/builders/indices.h"
#include "frontend/onnx/lowering.h"

namespace circlet::from_onnx {
namespace {

Expr lower_gather(Call& call) {
  const Expr x = call.input(0);
  const int64_t axis = resolve_axis(call.integer("axis", 0), x.rank());
  return gather(x, from_start(call.input(1), x, {axis}), axis);
}

Expr lower_gather_elements(Call& call) {
  const Expr x = call.input(0);
  const int64_t axis = resolve_axis(call.integer("axis", 0), x.rank());
  return gather_elements(x, from_start(call.input(1), x, {axis}), axis);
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
  const Expr shift = k ? one_dim(saturated(k, x), x) : call.builder().ints({0});
  const Expr row = positions(x, -2), diagonal = positions(x, -1) - row;
  return select(call.flag("upper", true) ? diagonal >= shift : diagonal <= shift, x, 0);
}

Expr lower_reverse_sequence(Call& call) {
  const Expr x = call.input(0);
  const int64_t batch = call.integer("batch_axis", 1), time = call.integer("time_axis", 0);
  require(x.rank() >= 2 && (batch == 0 || batch == 1) && time == 1 - batch, "its axes must be 0 and 1");
  const Expr lengths = unsqueeze(cast(call.input(1), DType::I32), {time});
  std::vector<Expr> at;
  for (const int64_t axis : {0, 1}) at.push_back(squeeze(positions(x, axis), iota(2, x.rank())));
  const Expr mirrored = lengths - 1 - at[time];
  at[time] = select(mirrored >= 0, mirrored, at[time]);
  return gather_at(x, at);
}

Expr lower_one_hot(Call& call) {
  const Expr given = call.input(0), depth = reshape(one_dim(cast(call.input(1), DType::I64), given), {});
  const std::vector<Expr> values = split(reshape(call.input(2), {2}), 0, 2);
  const int64_t rank = given.rank() + 1, axis = resolve_axis(call.integer("axis", -1), rank);
  const DType dtype = given.dtype() == DType::I32 ? DType::I32 : DType::I64;
  const Expr indices = unsqueeze(cast(given, dtype), {axis}), negative = cast(indices < 0, dtype);
  const Expr classes = unsqueeze(cast(count_to(depth), dtype), other_axes({axis}, rank));
  return select(equal(indices + negative * cast(depth, dtype), classes), values[1], values[0]);
}

Expr lower_eye_like(Call& call) {
  const Expr x = call.input(0);
  require(x.rank() == 2, "its input must be a matrix, but is {}", x.shape());
  const std::optional<int64_t> type = call.find<int64_t>("dtype");
  const Expr row = positions(x, 0);
  return cast(equal(positions(x, 1) - row, call.integer("k", 0)), type ? dtype_numbered(*type) : x.dtype());
}

}  // namespace

Lowerings indexing_lowerings() {
  return {
      {"EyeLike", lower_eye_like},   {"Gather", lower_gather},  {"GatherElements", lower_gather_elements},
      {"GatherND", lower_gather_nd}, {"OneHot", lower_one_hot}, {"ReverseSequence", lower_reverse_sequence},
      {"Trilu", lower_trilu},
  };
}

}  // namespace circlet::from_onnx
