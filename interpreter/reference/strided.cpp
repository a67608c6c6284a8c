#include "interpreter/reference/strided.h"

#include <cstring>
#include <utility>

namespace circlet::reference {
namespace {

/// One axis of a copy, with its strides in bytes.
struct CopyAxis {
  int64_t extent, from, to;
};

/// Copies in square tiles, each read column by column and written row by row. So a transposition uses up each cache
/// line at once, even where its strides send all lines to the same set of the cache.
template <size_t Width>
void copy_plane(const std::byte* from, std::byte* to, CopyAxis rows, CopyAxis columns) {
  constexpr int64_t side = 64;
  std::byte tile[side][side][Width];
  for (int64_t top = 0; top < rows.extent; top += side) {
    for (int64_t left = 0; left < columns.extent; left += side) {
      const int64_t height = std::min(side, rows.extent - top), width = std::min(side, columns.extent - left);
      for (int64_t x = 0; x < width; ++x) {
        const std::byte* const column = from + top * rows.from + (left + x) * columns.from;
        for (int64_t y = 0; y < height; ++y) std::memcpy(tile[y][x], column + y * rows.from, Width);
      }
      for (int64_t y = 0; y < height; ++y) {
        std::byte* const row = to + (top + y) * rows.to + left * columns.to;
        for (int64_t x = 0; x < width; ++x) std::memcpy(row + x * columns.to, tile[y][x], Width);
      }
    }
  }
}

/// Transposes four lines of four words, which lie so many bytes apart.
void transpose_quad(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride) {
  using Line [[gnu::vector_size(16)]] = uint32_t;
  Line lines[4];
  for (int i = 0; i < 4; ++i) std::memcpy(&lines[i], from + i * from_stride, sizeof(Line));
  for (int round = 0; round < 2; ++round) {
    const Line a = lines[0], b = lines[1], c = lines[2], d = lines[3];
    lines[0] = __builtin_shufflevector(a, c, 0, 4, 1, 5);
    lines[1] = __builtin_shufflevector(a, c, 2, 6, 3, 7);
    lines[2] = __builtin_shufflevector(b, d, 0, 4, 1, 5);
    lines[3] = __builtin_shufflevector(b, d, 2, 6, 3, 7);
  }
  for (int i = 0; i < 4; ++i) std::memcpy(to + i * to_stride, &lines[i], sizeof(Line));
}

/// Converting a model is mostly transposing its weights, so words have a way of their own, in quads.
void copy_plane_of_words(const std::byte* from, std::byte* to, CopyAxis rows, CopyAxis columns) {
  // A band of so many lines of the source is read front to back, and fills whole cache lines of the result.
  constexpr int64_t word = 4, band = 32;
  if (rows.from != word || columns.to != word) return copy_plane<word>(from, to, rows, columns);
  const int64_t bottom = rows.extent / 4 * 4, right = columns.extent / 4 * 4;
  for (int64_t left = 0; left < right; left += band) {
    for (int64_t y = 0; y < bottom; y += 4) {
      for (int64_t x = left; x < std::min(left + band, right); x += 4)
        transpose_quad(from + x * columns.from + y * word, columns.from, to + y * rows.to + x * word, rows.to);
    }
  }
  if (bottom < rows.extent) {
    copy_plane<word>(from + bottom * word, to + bottom * rows.to, {rows.extent - bottom, word, rows.to}, columns);
  }
  if (right < columns.extent) {
    copy_plane<word>(from + right * columns.from, to + right * word, {bottom, word, rows.to},
                     {columns.extent - right, columns.from, word});
  }
}

auto plane_copier(int64_t width) {
  switch (width) {
    case 1: return copy_plane<1>;
    case 2: return copy_plane<2>;
    case 4: return copy_plane_of_words;
    default: return copy_plane<8>;
  }
}

}  // namespace

std::vector<StridedAxis> merged_axes(const Ints& extents, std::initializer_list<Ints> strides) {
  std::vector<StridedAxis> axes;
  for (int64_t position = std::ssize(extents) - 1; position >= 0; --position) {
    if (extents[position] == 1) continue;
    StridedAxis axis{extents[position]};
    std::ranges::transform(strides, axis.strides.begin(), [&](const Ints& each) { return each[position]; });
    const auto continues = [&](int64_t outer, int64_t inner) { return outer == inner * axes.back().extent; };
    if (!axes.empty() && std::ranges::equal(axis.strides, axes.back().strides, continues)) {
      axes.back().extent *= axis.extent;
    } else {
      axes.push_back(axis);
    }
  }
  if (axes.empty()) axes.emplace_back();
  return axes;
}

Walk::Walk(const Ints& extents, std::initializer_list<Ints> strides)
    : axes_(merged_axes(extents, strides)), indices_(axes_.size()), done_(contains(extents, 0)) {}

void Walk::next() {
  for (size_t i = 1; i < axes_.size(); ++i) {
    const int64_t move = indices_[i] + 1 < axes_[i].extent ? 1 : -indices_[i];
    indices_[i] += move;
    for (size_t array = 0; array < starts_.size(); ++array) starts_[array] += move * axes_[i].strides[array];
    if (indices_[i] > 0) return;
  }
  done_ = true;
}

Ints broadcast_strides(const Ints& extents, int64_t rank) {
  Ints strides = strides_of(extents);
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] == 1) strides[axis] = 0;
  }
  return concatenated(Ints(rank - extents.size(), 0), strides);
}

AroundAxis::AroundAxis(const Ints& extents, int64_t axis)
    : outer(product({extents.begin(), extents.begin() + axis})),
      length(extents[axis]),
      inner(product({extents.begin() + axis + 1, extents.end()})) {}

void copy_block(const Ints& extents, const View& from, const View& to) {
  if (contains(extents, 0)) return;
  const int64_t width = byte_width(from.tensor.dtype());
  // If the source is contiguous along another axis than the runs, that axis and a run make a plane.
  Ints others = extents;
  CopyAxis rows{1, 0, 0};
  const bool contiguous = Walk(extents, {from.strides, to.strides}).stride(0) == 1;
  for (size_t axis = 0; axis < extents.size() && !contiguous && rows.extent == 1; ++axis) {
    if (from.strides[axis] == 1) rows = {std::exchange(others[axis], 1), width, to.strides[axis] * width};
  }
  const auto copy = plane_copier(width);
  const std::byte* const source = from.tensor.bytes().data() + from.start * width;
  std::byte* const target = to.tensor.bytes().data() + to.start * width;
  for (Walk walk(others, {from.strides, to.strides}); walk; walk.next()) {
    const std::byte* const first = source + walk.start(0) * width;
    std::byte* const place = target + walk.start(1) * width;
    if (contiguous && walk.stride(1) == 1) {
      std::memcpy(place, first, walk.length() * width);
    } else if (width == 1 && rows.extent == 1 && walk.stride(0) == 0 && walk.stride(1) == 1) {
      std::fill_n(place, walk.length(), *first);
    } else {
      copy(first, place, rows, {walk.length(), walk.stride(0) * width, walk.stride(1) * width});
    }
  }
}

void permute(const Tensor& from, const Ints& extents, const Ints& perm, const Tensor& to) {
  const Ints permuted = gathered(extents, perm);
  copy_block(permuted, {from, gathered(strides_of(extents), perm)}, {to, strides_of(permuted)});
}

}  // namespace circlet::reference
