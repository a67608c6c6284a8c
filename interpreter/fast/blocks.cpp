#include "interpreter/fast/blocks.h"

namespace circlet::fast {

void for_each_block(std::vector<reference::StridedAxis> axes, int64_t rows, int64_t columns, ThreadPool& threads,
                    const std::function<void(const Block&)>& visit) {
  if (axes.size() < 2) axes.resize(2);
  Ints sides(axes.size(), 1), counts(axes.size());
  sides[0] = std::min(columns, axes[0].extent);
  sides[1] = std::min(rows, axes[1].extent);
  for (size_t i = 0; i < axes.size(); ++i) counts[i] = parts_of(axes[i].extent, sides[i]);

  const auto block_at = [&](int64_t index) {
    Block block{{}, axes[1], axes[0]};
    for (size_t i = 0; i < axes.size(); index /= counts[i++]) {
      const int64_t first = index % counts[i] * sides[i];
      if (i < 2) (i == 0 ? block.columns : block.rows).extent = std::min(sides[i], axes[i].extent - first);
      for (size_t array = 0; array < block.starts.size(); ++array)
        block.starts[array] += first * axes[i].strides[array];
    }
    return block;
  };
  threads.split(product(counts), sides[0] * sides[1], [&](int64_t first, int64_t last) {
    for (int64_t index = first; index < last; ++index) visit(block_at(index));
  });
}

}  // namespace circlet::fast
