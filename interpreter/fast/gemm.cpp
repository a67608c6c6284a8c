#include "interpreter/fast/gemm.h"

#include "interpreter/batches.h"

namespace circlet::fast {
namespace {

/// Each panel meets a block of rows before the next one does. The block should stay in the second cache, but be tall
/// enough to repay fetching the panels again.
int64_t rows_per_block(int64_t rows, int64_t depth, int64_t columns) {
  constexpr int64_t cached_elements = 1 << 16, fewest = 200;
  const int64_t max_rows = std::max(cached_elements / (depth + columns + 1), fewest);
  return parts_of(rows, parts_of(rows, max_rows));
}

}  // namespace

MatrixRows::MatrixRows(int64_t rows, int64_t depth) : starts_(rows), depth_(depth) {
  for (int64_t row = 0; row < rows; ++row) starts_[row] = row * depth;
}

PackedMatrices::PackedMatrices(const Tensor& matrices, bool transposed, MemoryPool* memory, ThreadPool& threads)
    : extents_(matrices.extents()),
      depth_(extents_[extents_.size() - (transposed ? 1 : 2)]),
      columns_(extents_[extents_.size() - (transposed ? 2 : 1)]),
      panel_count_(parts_of(columns_, loops_.panel_width)),
      panels_(
          allocate(memory, DType::F32, {product(batch_extents(extents_)) * panel_count_, depth_, loops_.panel_width})) {
  const int64_t width = loops_.panel_width;
  const float* const source = matrices.as<float>().data();
  threads.split(panels_.extents()[0], depth_ * width, [&](int64_t first, int64_t last) {
    for (int64_t panel = first; panel < last; ++panel) {
      const int64_t matrix = panel / panel_count_ * depth_ * columns_, left = panel % panel_count_ * width;
      const int64_t used = std::min(width, columns_ - left), start = panel * depth_ * width;
      if (used < width) std::fill_n(&panels_[start], depth_ * width, 0);
      const Rows<float> place{&panels_[start], width};
      if (transposed) {
        loops_.transpose_rows({source + matrix + left * depth_, depth_}, place, depth_, used);
      } else {
        loops_.copy_rows({{source + matrix + left, columns_}}, place, depth_, used);
      }
    }
  });
}

void PackedMatrices::for_each_tile(int64_t products, int64_t rows, ThreadPool& threads,
                                   const std::function<void(const Tile&)>& visit) const {
  const int64_t height = rows_per_block(rows, depth_, columns_), blocks = parts_of(rows, height);
  threads.split(products * blocks * panel_count_, height * depth_, [&](int64_t first, int64_t last) {
    for (int64_t task = first; task < last; ++task) {
      const int64_t top = task / panel_count_ % blocks * height;
      visit({task / panel_count_ / blocks, top, std::min(height, rows - top), task % panel_count_});
    }
  });
}

void PackedMatrices::multiply(std::span<const Product> products, ThreadPool& threads) const {
  for_each_tile(std::ssize(products), std::ssize(products[0].a.rows), threads, [&](const Tile& tile) {
    Product block = products[tile.product];
    block.a = block.a.part(tile.top, tile.rows);
    block.y += tile.top * columns_;
    multiply_panel(block, tile.panel);
  });
}

void PackedMatrices::multiply(const Product& product, int64_t needed) const {
  for (int64_t panel = 0; panel < panel_count_ && panel * loops_.panel_width < needed; ++panel)
    multiply_panel(product, panel);
}

PanelTask PackedMatrices::task_for(const Patches& a, int64_t matrix, int64_t panel) const {
  const int64_t width = loops_.panel_width;
  const auto panels = Rows<const float>{panels_.data(), depth_ * width}.from(matrix * panel_count_);
  return {.a = a,
          .panel = panels[panel],
          .next_panel = panels[panel + 1 < panel_count_ ? panel + 1 : 0],
          .columns = std::min(width, columns_ - panel * width)};
}

void PackedMatrices::multiply_panel(const Product& product, int64_t panel) const {
  const int64_t left = panel * loops_.panel_width;
  PanelTask task = task_for(product.a, product.matrix, panel);
  std::array<float, widest_panel> bias = {};
  if (product.bias) std::copy_n(product.bias + left, task.columns, bias.begin());
  task.bias = bias.data();
  task.y = {product.y + left, columns_};
  task.clamp = product.clamp;
  (product.has_pairs ? loops_.multiply_pairs : loops_.multiply_panel)(task);
}

}  // namespace circlet::fast
