#include "ir/types/sparsity.h"

#include <algorithm>

namespace circlet {
namespace {

/// How many indices a level has, and how far apart they lie in the dense tensor.
struct LevelSpan {
  int64_t size, stride;
};

std::vector<LevelSpan> level_spans(const Sparsity& sparsity, const Ints& extents) {
  const auto& [order, block_map, levels] = sparsity;
  require(is_permutation(order) && order.size() == extents.size() + block_map.size() && levels.size() == order.size(),
          "the traversal order {} does not fit a tensor of rank {} with blocks of rank {}", order, extents.size(),
          block_map.size());
  const Ints strides = strides_of(extents), level_of = inverse(order);
  std::vector<LevelSpan> spans;
  for (size_t axis = 0; axis < extents.size(); ++axis) spans.push_back({extents[axis], strides[axis]});
  for (const int64_t axis : block_map) {
    require(0 <= axis && axis < std::ssize(extents) && std::ranges::count(block_map, axis) == 1,
            "the block map {} is invalid", block_map);
    const int64_t size = levels[level_of[spans.size()]].size;
    require(size > 0 && extents[axis] % size == 0, "blocks of {} do not fill an axis of {}", size, extents[axis]);
    spans[axis] = {extents[axis] / size, strides[axis] * size};
    spans.push_back({size, strides[axis]});
  }
  return gathered(spans, order);
}

/// From the positions of some nodes in the dense tensor, those of all their children.
Ints all_children(const Ints& positions, const LevelSpan& span) {
  Ints children;
  for (const int64_t position : positions) {
    for (int64_t index = 0; index < span.size; ++index) children.push_back(position + index * span.stride);
  }
  return children;
}

Ints stored_children(const Ints& positions, const LevelSpan& span, const Sparsity::Level& level) {
  const Ints& segments = level.segments;
  require(segments.size() == positions.size() + 1 && std::ranges::is_sorted(segments) && segments.front() == 0 &&
              segments.back() == std::ssize(level.indices),
          "the segments of a sparse axis are invalid");
  Ints children;
  for (size_t node = 0; node < positions.size(); ++node) {
    for (int64_t i = segments[node]; i < segments[node + 1]; ++i) {
      const int64_t index = level.indices[i];
      require(0 <= index && index < span.size, "the sparse index {} is out of range", index);
      children.push_back(positions[node] + index * span.stride);
    }
  }
  return children;
}

}  // namespace

Tensor densified(const Sparsity& sparsity, std::span<const std::byte> bytes, DType dtype, const Ints& extents) {
  const std::vector<LevelSpan> spans = level_spans(sparsity, extents);
  Ints positions{0};
  for (size_t i = 0; i < spans.size(); ++i) {
    const Sparsity::Level& level = sparsity.levels[i];
    positions = level.is_dense ? all_children(positions, spans[i]) : stored_children(positions, spans[i], level);
  }
  const int64_t width = byte_width(dtype);
  require(positions.size() * width == bytes.size(), "a sparse tensor has {} bytes for {} elements", bytes.size(),
          positions.size());
  const Tensor dense = Tensor::filled(dtype, extents, 0);
  for (size_t i = 0; i < positions.size(); ++i) {
    std::ranges::copy(bytes.subspan(i * width, width), dense.bytes().begin() + positions[i] * width);
  }
  return dense;
}

Tensor sparsified(Sparsity& sparsity, const Tensor& dense) {
  const std::vector<LevelSpan> spans = level_spans(sparsity, dense.extents());
  const int64_t width = byte_width(dense.dtype());
  const auto element = [&](int64_t position) { return dense.bytes().subspan(position * width, width); };
  const auto is_set = [&](int64_t position) {
    return std::ranges::any_of(element(position), [](std::byte byte) { return byte != std::byte(); });
  };
  Ints positions{0};
  for (size_t i = 0; i < spans.size(); ++i) {
    Sparsity::Level& level = sparsity.levels[i];
    if (level.is_dense) {
      level.size = spans[i].size;
      positions = all_children(positions, spans[i]);
      continue;
    }
    Ints leaves{0};
    for (size_t below = i + 1; below < spans.size(); ++below) leaves = all_children(leaves, spans[below]);
    level.segments = {0};
    for (const int64_t position : positions) {
      for (int64_t index = 0; index < spans[i].size; ++index) {
        const int64_t child = position + index * spans[i].stride;
        if (std::ranges::any_of(leaves, [&](int64_t leaf) { return is_set(child + leaf); }))
          level.indices.push_back(index);
      }
      level.segments.push_back(std::ssize(level.indices));
    }
    positions = stored_children(positions, spans[i], level);
  }
  const Tensor stored(DType::U8, {std::ssize(positions) * width});
  for (size_t i = 0; i < positions.size(); ++i)
    std::ranges::copy(element(positions[i]), stored.bytes().begin() + i * width);
  return stored;
}

}  // namespace circlet
