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

/// Sorts the slices along an axis, by their last element first, and finds where each run of equal ones starts.
std::vector<Expr> lower_unique(Call& call) {
  constexpr int64_t max_columns = 256;
  Builder& builder = call.builder();
  const std::optional<int64_t> axis = call.find<int64_t>("axis");
  const Expr x = axis ? call.input(0) : flatten_leading(call.input(0), call.input(0).rank());
  const Expr slices =
      transpose(x.dtype() == DType::Bool ? cast(x, DType::I32) : x, move_axis(axis.value_or(0), 0, x.rank()));
  const int64_t columns = slices.shape().part(1, x.rank()).elements().value();
  require<Unsupported>(0 < columns && columns <= max_columns, "slices of {} elements are not supported", columns);
  const Expr rows = reshape(slices, {slices.dim(0), columns}), length = dim_of(rows, 0);
  Expr order = count_to(length);
  for (int64_t column = columns; column-- > 0;) {
    order = gather(order, sorting_order(gather(squeeze(slice(rows, 1, column, column + 1), {1}), order, 0)), 0);
  }
  const Expr sorted = gather(rows, order, 0), places = count_to(length);
  const Expr differs = reduce(Op::ReduceAny, not_equal(sorted, gather(sorted, maximum(places - 1, 0), 0)), {1}, false);
  const Expr is_first = differs | equal(places, 0), starts = nonzero_places(is_first);
  const Expr runs = builder.add(Op::Cumsum, {cast(is_first, DType::I32), builder.scalar(0, DType::I32)}) - 1;

  Expr firsts = gather(order, starts, 0), run_of_each = gather(runs, sorting_order(order), 0);
  Expr counts = gather(concat({starts, length}, 0), positions(starts, 0) + 1, 0) - starts;
  if (!call.flag("sorted", true)) {
    const Expr by_appearance = sorting_order(firsts);
    firsts = gather(firsts, by_appearance, 0);
    counts = gather(counts, by_appearance, 0);
    run_of_each = gather(sorting_order(by_appearance), run_of_each, 0);
  }
  return {gather(x, firsts, axis.value_or(0)), cast(firsts, DType::I64), cast(run_of_each, DType::I64),
          cast(counts, DType::I64)};
}

}  // namespace

Lowerings search_lowerings() {
  constexpr std::string_view limits = "One dimension of the result is known only at run time.";
  return {
      {"Compress", lower_compress, limits},
      {"NonZero", lower_nonzero, "Not a scalar. One dimension of the result is known only at run time."},
      {"TopK", lower_top_k},
      {"Unique", lower_unique, "Along an axis, static slices of at most 256 elements."},
  };
}

}  // namespace circlet::from_onnx
