#include "ir/types/axes.h"

#include <algorithm>
#include <numeric>

#include "ir/types/dim.h"

namespace circlet {

std::string to_string(const Ints& values) { return fmt::format("[{}]", fmt::join(values, ",")); }

Ints iota(int64_t first, int64_t last) {
  // A dimension that a model merely declares must not become gigabytes of indices.
  constexpr int64_t longest_table = 1 << 27;
  require<Unsupported>(last - first <= longest_table, "a table of {} indices is above the limit of {}", last - first,
                       longest_table);
  Ints values(std::max<int64_t>(last - first, 0));
  std::iota(values.begin(), values.end(), first);
  return values;
}

bool contains(const Ints& values, int64_t value) { return std::ranges::find(values, value) != values.end(); }

int64_t product(const Ints& values) {
  return std::accumulate(values.begin(), values.end(), int64_t{1}, checked_product);
}

Ints strides_of(const Ints& extents) {
  Ints strides(extents.size(), 1);
  for (int64_t axis = std::ssize(extents) - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * extents[axis];
  return strides;
}

Ints factors_within(int64_t number, int64_t limit) {
  Ints factors;
  while (number > limit) {
    int64_t largest = 1;
    for (int64_t low = 2; low * low <= number && low <= limit; ++low) {
      if (number % low == 0) largest = std::max(largest, number / low <= limit ? number / low : low);
    }
    if (largest == 1) return {};
    factors.insert(factors.begin(), largest);
    number /= largest;
  }
  factors.insert(factors.begin(), number);
  return factors;
}

int64_t resolve_axis(int64_t axis, int64_t rank) {
  require(-rank <= axis && axis < rank, "axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Ints resolve_axes(Ints axes, int64_t rank) {
  for (int64_t& axis : axes) axis = resolve_axis(axis, rank);
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return axes;
}

Ints other_axes(const Ints& axes, int64_t rank) {
  Ints others = iota(0, rank);
  std::erase_if(others, [&](int64_t axis) { return contains(axes, axis); });
  return others;
}

bool is_permutation(const Ints& perm) {
  std::vector<bool> seen(perm.size());
  for (const int64_t index : perm) {
    if (index < 0 || index >= std::ssize(perm) || seen[index]) return false;
    seen[index] = true;
  }
  return true;
}

bool is_identity(const Ints& perm) { return perm == iota(0, std::ssize(perm)); }

Ints inverse(const Ints& perm) {
  Ints result(perm.size());
  for (int64_t i = 0; i < std::ssize(perm); ++i) result.at(perm[i]) = i;
  return result;
}

Ints move_axis(int64_t from, int64_t to, int64_t rank) {
  from = resolve_axis(from, rank);
  Ints perm = other_axes({from}, rank);
  perm.insert(perm.begin() + resolve_axis(to, rank), from);
  return perm;
}

}  // namespace circlet
