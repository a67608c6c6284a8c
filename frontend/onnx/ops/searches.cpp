// The operators that find elements by their values.
#include "frontend/onnx/builders/dims.h"
#include "frontend/onnx/builders/elementary.h"
#include "frontend/onnx/builders/indices.h"
#include "frontend/onnx/lowering.h"

namespace circlet::from_onnx {
namespace {

std::vector<Expr> lower_top_k(Call& call) {
  const Expr x = call.input(0), given = call.attribute_or_input("k", 10, 1);
  require(static_cast<bool>(given), "k is missing");
  const Expr k = one_dim(given, x);
  const Ints perm = move_axis(call.integer("axis", -1), -1, x.rank());
  const bool largest = call.flag("largest", true);
  call.ignore({"sorted"});
  const auto ranked = [&](Expr y) { return largest ? y : is_float(y.dtype()) ? -y : complement(y); };
  const auto [values, indices] = top_k(ranked(transpose(x, perm)), k);
  return {transpose(ranked(values), inverse(perm)), cast(transpose(indices, inverse(perm)), DType::I64)};
}

/// Where a tensor, read as a vector, is not zero. A stable sort brings those places to the front, in order.
Expr nonzero_places(Expr x) {
  const Expr marks = cast(cast(flatten_leading(x, x.rank()), DType::Bool), DType::I32);
  return top_k(marks, sum(marks, {0})).second;
}

Expr lower_nonzero(Call& call) {
  const Expr x = call.input(0);
  require<Unsupported>(x.rank() > 0, "a scalar is not supported");
  Expr rest = unsqueeze(nonzero_places(x), {0});
  std::vector<Expr> coordinates(x.rank());
  for (int64_t axis = x.rank() - 1; axis > 0; --axis) {
    const Expr size = dim_of(x, axis);
    coordinates[axis] = apply(Op::FloorMod, rest, size);
    rest = apply(Op::FloorDiv, rest, size);
  }
  coordinates[0] = rest;
  return cast(concat(coordinates, 0), DType::I64);
}

Expr lower_compress(Call& call) {
  const Expr x = call.input(0), places = nonzero_places(call.input(1));
  const std::optional<int64_t> axis = call.find<int64_t>("axis");
  return gather(axis ? x : flatten_leading(x, x.rank()), places, axis.value_or(0));
}

}  // namespace

Lowerings search_lowerings() {
  static constexpr std::string_view limits = "One dimension of the result is known only at run time.";
  static constexpr Lowering table[] = {
      {"Compress", lower_compress, limits},
      {"NonZero", lower_nonzero, limits},
      {"TopK", lower_top_k},
  };
  return table;
}

}  // namespace circlet::from_onnx
