#include "ir/types/type.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace circlet {

bool Shape::is_static() const { return std::ranges::all_of(*this, &Dim::is_static); }

Ints Shape::extents() const {
  Ints result(size());
  std::ranges::transform(*this, result.begin(), &Dim::value);
  return result;
}

Dim Shape::elements() const { return std::accumulate(begin(), end(), Dim(1), std::multiplies<>()); }

Shape Shape::part(int64_t first, int64_t last) const {
  require(0 <= first && first <= last && last <= rank(), "shape {} has no axes {} to {}", *this, first, last);
  return Shape(begin() + first, begin() + last);
}

Shape Shape::widened(int64_t rank) const {
  return concatenated(Shape(Ints(std::max<int64_t>(rank - this->rank(), 0), 1)), *this);
}

Shape Shape::with(const Ints& axes, const Dim& size) const {
  Shape result = *this;
  for (const int64_t axis : axes) result[resolve_axis(axis, rank())] = size;
  return result;
}

Shape broadcast(const Shape& a, const Shape& b) {
  Shape result = a.widened(b.rank());
  const Shape other = b.widened(a.rank());
  in_context([&] { return fmt::format("shapes {} and {}", a, b); },
             [&] {
               for (int64_t i = 0; i < result.rank(); ++i) result[i] = broadcast(result[i], other[i]);
             });
  return result;
}

bool fits_in(const Shape& small, const Shape& large) {
  const auto fits = [](const Dim& a, const Dim& b) { return a == 1 || a == b; };
  return std::ranges::equal(small.widened(large.rank()), large, fits);
}

bool may_equal(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](const Dim& x, const Dim& y) { return may_equal(x, y); });
}

std::string to_string(const Shape& shape) {
  std::vector<std::string> labels(shape.size());
  std::ranges::transform(shape, labels.begin(), label_of);
  return fmt::format("[{}]", fmt::join(labels, ","));
}

bool Quantization::is_symmetric() const { return std::ranges::count(zero_points, 0) == std::ssize(zero_points); }

Ints Quantization::block_counts(Ints extents) const {
  extents[axis] = (extents[axis] + block_size - 1) / block_size;
  return extents;
}

Quantization Quantization::transposed(const Shape& shape, const Ints& perm) const {
  Quantization result = *this;
  result.axis = inverse(perm)[resolve_axis(axis, shape.rank())];
  if (block_size == 0) return result;
  const Ints counts = block_counts(shape.extents()), strides = strides_of(counts);
  Ints sources{0};
  for (const int64_t from : perm) {
    for (const int64_t start : std::exchange(sources, {})) {
      for (int64_t i = 0; i < counts[from]; ++i) sources.push_back(start + i * strides[from]);
    }
  }
  result.scales = gathered(scales, sources);
  if (zero_points.size() > 1) result.zero_points = gathered(zero_points, sources);
  return result;
}

bool same_quantization(const Type& a, const Type& b) {
  return a.quantization == b.quantization || (a.quantization && b.quantization && *a.quantization == *b.quantization);
}

bool operator==(const Type& a, const Type& b) {
  return a.dtype == b.dtype && a.shape == b.shape && same_quantization(a, b);
}

int64_t nominal_bytes(const Type& type) {
  constexpr int64_t nominal_dim = 16;
  int64_t elements = 1;
  for (const Dim& dim : type.shape) {
    if (__builtin_mul_overflow(elements, dim.is_static() ? dim.value() : nominal_dim, &elements))
      elements = element_limit;
  }
  return std::min(elements, element_limit) * (is_known(type.dtype) ? byte_width(type.dtype) : 1);
}

void check_limits(const Shape& shape) {
  require(shape.rank() <= rank_limit, "rank {} is above the limit of {}", shape.rank(), rank_limit);
  int64_t room = element_limit;
  for (const Dim& dim : shape) {
    if (!dim.is_static()) continue;
    require(dim.value() >= 0, "shape {} has a negative dimension", shape);
    room /= std::max<int64_t>(dim.value(), 1);
    require(room > 0, "shape {} is above the limit of {} elements", shape, element_limit);
  }
}

std::string to_string(const Type& type) {
  std::string text = to_string(type.dtype) + to_string(type.shape);
  if (const auto& q = type.quantization) {
    if (q->block_size > 0) return text + fmt::format("<axis {} block {}>", q->axis, q->block_size);
    text += q->scales.size() == 1 && q->zero_points.size() == 1
                ? fmt::format("<{},{}>", q->scales[0], q->zero_points[0])
                : fmt::format("<axis {}>", q->axis);
  }
  return text;
}

}  // namespace circlet
