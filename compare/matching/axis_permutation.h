#pragma once

// The layouts in which one model may hold a tensor of another.

#include <algorithm>
#include <vector>

#include "ir/types/tensor.h"

namespace circlet {

inline Ints without_unit_axes(Ints extents) {
  std::erase(extents, 1);
  return extents;
}

/// Indexes a tensor as if its axes that are longer than 1 were transposed. It moves no element, since a few of them
/// rule most layouts out.
struct AxisPermutation {
  /// Empty for the identity.
  Ints perm;
  /// After the transposition.
  Ints extents, strides;

  explicit AxisPermutation(const Ints& stored, Ints order = {})
      : perm(std::move(order)), extents(without_unit_axes(stored)) {
    if (perm.empty()) return;
    strides = gathered(strides_of(extents), perm);
    extents = gathered(extents, perm);
  }

  /// Where an element of the transposed tensor is stored.
  int64_t offset(int64_t index) const {
    if (perm.empty()) return index;
    int64_t sum = 0;
    for (size_t axis = extents.size(); axis-- > 0; index /= extents[axis]) sum += index % extents[axis] * strides[axis];
    return sum;
  }
};

/// The first `limit` in lexicographic order, which begins with the identity.
inline std::vector<AxisPermutation> axis_permutations(const Ints& stored, size_t limit) {
  std::vector<AxisPermutation> all{AxisPermutation(stored)};
  Ints perm = iota(0, std::ssize(all[0].extents));
  while (all.size() < limit && std::ranges::next_permutation(perm).found) all.emplace_back(stored, perm);
  return all;
}

}  // namespace circlet
