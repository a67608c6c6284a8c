#include "frontend/onnx/builders/indices.h"

#include "frontend/onnx/builders/dims.h"
#include "frontend/onnx/builders/elementary.h"

namespace circlet::from_onnx {

Expr flat_index(Expr x, const std::vector<Expr>& coordinates) {
  Expr flat = cast(coordinates.at(0), DType::I32);
  for (int64_t axis = 1; axis < std::ssize(coordinates); ++axis) {
    const Expr start = flat * reshape(dim_of(x, axis), {});
    flat = start + cast(coordinates[axis], DType::I32);
  }
  return flat;
}

Expr flatten_leading(Expr x, int64_t count) {
  return reshape(x, concatenated(Shape{x.shape().part(0, count).elements()}, x.shape().part(count, x.rank())));
}

Expr gather_at(Expr x, const std::vector<Expr>& coordinates) {
  const Expr slices = flatten_leading(x, std::ssize(coordinates));
  return gather(slices, flat_index(x, coordinates), 0);
}

Expr gather_elements(Expr x, Expr indices, int64_t axis) {
  require(indices.rank() == x.rank(), "indices {} do not fit the input {}", indices.shape(), x.shape());
  // With `axis` outermost, an index that is out of range cannot land in another row.
  const bool checked = indices.is_constant() && x.dim(axis).is_static();
  const Ints perm = move_axis(axis, checked ? axis : 0, x.rank());
  Expr flat;
  for (const int64_t along : perm) {
    if (along != axis) {
      const Dim spare = x.dim(along) - indices.dim(along);
      require(!spare.is_static() || spare.value() >= 0, "indices {} reach past {}", indices.shape(), x.shape());
      if (x.dim(along) == 1) continue;
    }
    const Expr coordinate = along == axis ? indices : cast(positions(indices, along), indices.dtype());
    flat = flat ? flat * cast(dim_of(x, along), indices.dtype()) + coordinate : coordinate;
  }
  return gather(reshape(transpose(x, perm), {x.shape().elements()}), flat, 0);
}

std::pair<Expr, Expr> top_k(Expr x, Expr k) {
  Builder& builder = x.builder();
  // ONE imports only a constant k, so for one that depends on the data all are sorted.
  const bool sorts_all = !known_dim(k) && x.dim(-1).is_static();
  std::vector<Expr> results = builder.add_many(Op::TopK, {x, reshape(sorts_all ? dim_of(x, -1) : k, {})});
  if (sorts_all) {
    const Expr begin = builder.ints(Ints(x.rank(), 0)), steps = builder.ints(Ints(x.rank(), 1));
    const int64_t leading_axes = (int64_t{1} << (x.rank() - 1)) - 1;
    const Attributes masks{attr::begin_mask(2 * leading_axes + 1), attr::end_mask(leading_axes)};
    for (Expr& result : results) result = builder.add(Op::StridedSlice, {result, begin, steps * k, steps}, masks);
  }
  return {results[0], results[1]};
}

Expr sorting_order(Expr x) { return top_k(is_float(x.dtype()) ? -x : complement(x), dim_of(x, 0)).second; }

/// A stable sort brings those places to the front, in order.
Expr nonzero_places(Expr x) {
  const Expr marks = cast(cast(flatten_leading(x, x.rank()), DType::Bool), DType::I32);
  return top_k(marks, sum(marks, {0})).second;
}

Expr running_totals(Expr x, int64_t axis, const Combine& combine) {
  for (int64_t distance = 1; distance < x.dim(axis).value(); distance *= 2) {
    const Expr earlier = slice(x, axis, 0, -distance), later = slice(x, axis, distance, {});
    x = concat({slice(x, axis, 0, distance), combine(earlier, later, distance)}, axis);
  }
  return x;
}

}  // namespace circlet::from_onnx
