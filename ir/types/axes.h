#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/error.h"

namespace circlet {

/// Axes, a permutation, or static dimensions.
using Ints = std::vector<int64_t>;

std::string to_string(const Ints& values);

/// first, first + 1, ..., last - 1.
Ints iota(int64_t first, int64_t last);
bool contains(const Ints& values, int64_t value);
/// Throws if it overflows.
int64_t product(const Ints& values);
/// The distance between neighbours along each axis of a row-major array.
Ints strides_of(const Ints& extents);

/// Few numbers up to `limit` whose product is `number`, the largest last. Empty if it has a larger prime factor.
Ints factors_within(int64_t number, int64_t limit);

/// Counts a negative axis from the end. Throws if it is out of range.
int64_t resolve_axis(int64_t axis, int64_t rank);
/// The same for a set of axes, which comes back sorted and without repeats.
Ints resolve_axes(Ints axes, int64_t rank);
/// The axes below `rank` that are not among `axes`.
Ints other_axes(const Ints& axes, int64_t rank);

bool is_permutation(const Ints& perm);
bool is_identity(const Ints& perm);
Ints inverse(const Ints& perm);
/// The permutation that takes axis `from` to position `to` and keeps the others in order.
Ints move_axis(int64_t from, int64_t to, int64_t rank);

/// result[i] = items[indices[i]]. So Transpose by p and then by q is Transpose by `gathered(p, q)`.
template <class List>
List gathered(const List& items, const Ints& indices) {
  List result;
  result.reserve(indices.size());
  for (const int64_t index : indices) result.push_back(items.at(index));
  return result;
}

template <class List>
List concatenated(List first, const List& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace circlet

template <>
struct fmt::formatter<circlet::Ints> : fmt::formatter<fmt::string_view> {
  auto format(const circlet::Ints& values, fmt::format_context& context) const {
    return fmt::formatter<fmt::string_view>::format(circlet::to_string(values), context);
  }
};
