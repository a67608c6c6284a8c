#pragma once

// Loops over arrays that are laid out by strides: all broadcasting, reducing and moving of data is done by these.

#include <array>
#include <vector>

#include "ir/types/tensor.h"

namespace circlet::reference {

using PerArray = std::array<int64_t, 4>;

/// An axis of an index space, and how far one step along it leads in each of up to four arrays.
struct StridedAxis {
  int64_t extent = 1;
  PerArray strides = {};
};

/// The axes from the inside out, of which there is at least one. Those that are contiguous in all arrays are merged.
std::vector<StridedAxis> merged_axes(const Ints& extents, std::initializer_list<Ints> strides);

/// Visits an index space in row-major order, in runs along the innermost of its merged axes.
class Walk {
 public:
  Walk(const Ints& extents, std::initializer_list<Ints> strides);

  explicit operator bool() const { return !done_; }
  void next();

  int64_t length() const { return axes_[0].extent; }
  /// Where the present run starts in that array, and how far apart its elements lie.
  int64_t start(size_t array) const { return starts_[array]; }
  int64_t stride(size_t array) const { return axes_[0].strides[array]; }
  int64_t at(size_t array, int64_t index) const { return start(array) + index * stride(array); }

 private:
  std::vector<StridedAxis> axes_;
  Ints indices_;
  PerArray starts_ = {};
  bool done_ = false;
};

/// The strides of an array of these extents when it is broadcast to that rank: 0 where it repeats.
Ints broadcast_strides(const Ints& extents, int64_t rank);

/// Calls `visit(i, j)` for element i of a row-major array and its partner j in an array with the given strides.
template <class Visit>
void for_each_element(const Ints& extents, const Ints& strides, Visit visit) {
  int64_t i = 0;
  for (Walk walk(extents, {strides}); walk; walk.next()) {
    for (int64_t k = 0; k < walk.length(); ++k) visit(i++, walk.at(0, k));
  }
}

/// An array seen as [outer, length, inner] around one of its axes.
struct AroundAxis {
  AroundAxis(const Ints& extents, int64_t axis);

  int64_t outer, length, inner;
};

/// Where elements lie in a tensor.
struct View {
  const Tensor& tensor;
  Ints strides = strides_of(tensor.extents());
  int64_t start = 0;
};

/// Copies a block of elements of any type.
void copy_block(const Ints& extents, const View& from, const View& to);
/// Fills `to` with the elements of `from`, read as an array of `extents`, with its axes permuted by `perm`.
void permute(const Tensor& from, const Ints& extents, const Ints& perm, const Tensor& to);

}  // namespace circlet::reference
