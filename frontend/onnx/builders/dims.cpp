#include "frontend/onnx/builders/dims.h"

#include <algorithm>
#include <limits>

#include "ir/analysis/constants.h"
#include "ir/analysis/ranges.h"

namespace circlet::from_onnx {
namespace {

constexpr int64_t largest_size = std::numeric_limits<int32_t>::max();

Expr clamped_to_int32(Expr x) { return minimum(maximum(x, -largest_size), largest_size); }

Expr dim_at(Expr list, int64_t index, Expr source) {
  Builder& builder = list.builder();
  const Expr element = slice(reshape(list, {list.shape().elements()}), 0, index, index + 1);
  const std::optional<Dim> known = known_dim(element);
  if (!known) return element.dtype() == DType::I32 ? element : cast(clamped_to_int32(element), DType::I32);
  const Expr read = if_dims_available([&] {
    return known->is_static() ? builder.ints({std::clamp(known->value(), -largest_size, largest_size)})
                              : sizes_of(builder, {*known}, source ? std::vector{source} : std::vector<Expr>());
  });
  return read ? read : cast(element, DType::I32);
}

Expr constant_from_start(Expr indices, const Ints& sizes) {
  Ints values = indices.ints();
  for (size_t i = 0; i < values.size(); ++i) {
    const int64_t size = sizes[i % sizes.size()];
    require(-size <= values[i] && values[i] < size, "index {} is out of range for size {}", values[i], size);
    if (values[i] < 0) values[i] += size;
  }
  return reshape(indices.builder().ints(values), indices.shape());
}

}  // namespace

std::vector<Expr> dims_in(Expr list, Expr source) {
  require(is_integer(list.dtype()), "{} must hold integers, but is {}", quote(list.value()->name), list.type());
  const int64_t count = list.shape().elements().value();
  require(count <= 2 * rank_limit, "{} has {} elements, too many for a tensor's axes", quote(list.value()->name),
          count);
  std::vector<Expr> sizes;
  for (int64_t i = 0; i < count; ++i) sizes.push_back(dim_at(list, i, source));
  return sizes;
}

Expr one_dim(Expr number, Expr source) {
  require(number.shape().elements() == 1, "{} must be one number, but is {}", quote(number.value()->name),
          number.type());
  return dims_in(number, source)[0];
}

Expr saturated(Expr limits, Expr source) {
  const std::optional<Shape>& dims = limits.value()->symbolic;
  if (!dims || fits_int32(limits)) return limits;
  const auto is_tame = [&](const Dim& limit) {
    const auto covers = [&](const Dim& size) { return limit.is_non_negative() && (size - limit).is_non_negative(); };
    return limit.is_static() || (source && std::ranges::any_of(source.shape(), covers));
  };
  return std::ranges::all_of(*dims, is_tame) ? limits : clamped_to_int32(limits);
}

bool fits_int32(Expr x) {
  const std::optional<Interval> range = range_of(*x.value());
  return range && whole_numbers_of(DType::I32).holds(*range);
}

bool is_non_negative(Expr x) { return RangeAnalysis(RangeAnalysis::Arithmetic::Ideal)(*x.value()).low >= 0; }

Expr dim_of(Expr x, int64_t axis) { return sizes_of(x.builder(), {x.dim(axis)}, {x}); }

std::optional<Dim> known_dim(Expr size) {
  const std::optional<Shape> dims = known_dims(*size.value());
  return dims ? std::optional(dims->at(0)) : std::nullopt;
}

Expr dim_list(Builder& builder, const std::vector<Expr>& sizes) {
  return sizes.empty() ? builder.ints({}) : concat(sizes, 0);
}

Expr part_of(Expr x, int64_t axis, Expr begin, Expr length) {
  Builder& builder = x.builder();
  axis = resolve_axis(axis, x.rank());
  if (begin.is_constant() && length.is_constant()) return slice(x, axis, begin.ints()[0], (begin + length).ints()[0]);
  const auto on_axis = [&](Expr bound) {
    std::vector<Expr> bounds(x.rank(), builder.ints({0}));
    bounds[axis] = bound;
    return concat(bounds, 0);
  };
  const int64_t others = (int64_t{1} << x.rank()) - 1 - (int64_t{1} << axis);
  const Expr y =
      builder.add(Op::StridedSlice, {x, on_axis(begin), on_axis(begin + length), builder.ints(Ints(x.rank(), 1))},
                  {attr::begin_mask(others), attr::end_mask(others)});
  // The slice's type does not know that it lies inside x.
  const std::optional<Dim> known = known_dim(length);
  const Expr exact =
      known ? if_dims_available([&] { return reshape(y, x.shape().with({axis}, *known), {x}); }) : Expr();
  return exact ? exact : y;
}

std::vector<Expr> split_by_lengths(Expr x, int64_t axis, Expr lengths) {
  std::vector<Expr> parts;
  Expr begin = x.builder().ints({0});
  for (int64_t i = 0; i < lengths.shape().elements().value(); ++i) {
    const Expr length = dim_at(lengths, i, x);
    require(!length.is_constant() || length.ints()[0] >= 0, "a length is negative");
    parts.push_back(part_of(x, axis, begin, length));
    begin = begin + length;
  }
  require(may_equal(known_dim(begin).value_or(x.dim(axis)), x.dim(axis)), "the lengths do not add up to {}",
          label_of(x.dim(axis)));
  return parts;
}

Expr count_to(Expr end, int64_t step) {
  Builder& builder = end.builder();
  return builder.add(Op::Range, {builder.scalar(0, DType::I32), reshape(end, {}), builder.scalar(step, DType::I32)});
}

Expr positions(Expr x, int64_t axis) {
  return unsqueeze(count_to(dim_of(x, axis)), other_axes({resolve_axis(axis, x.rank())}, x.rank()));
}

Expr from_start(Expr indices, Expr x, const Ints& axes) {
  require(indices.dtype() == DType::I32 || indices.dtype() == DType::I64, "its indices are {}", indices.type());
  for (const int64_t axis : axes) require(axis < x.rank(), "{} has no axis {} to index", x.type(), axis);
  const Shape sizes = gathered(x.shape(), axes);
  if (indices.is_constant() && sizes.is_static()) return constant_from_start(indices, sizes.extents());
  if (is_non_negative(indices)) return indices;
  Expr ends = cast(sizes_of(x.builder(), sizes, {x}), indices.dtype());
  if (axes.size() == 1) ends = reshape(ends, {});
  // A remainder would bring any index into range, and onert selects no integers.
  return indices + cast(indices < 0, indices.dtype()) * ends;
}

}  // namespace circlet::from_onnx
