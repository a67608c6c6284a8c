#include "interpreter/fast/gemm.h"

#include "interpreter/batches.h"

namespace circlet::fast {
namespace {

/// Each panel meets a block of rows before the next one does. The block should stay in the second cache, but be tall
/// enough to repay fetching the panels again.
int64_t rows_per_block(int64_t rows, int64_t depth) {
  constexpr int64_t cached_elements = 1 << 16, fewest = 200;
  const int64_t max_rows = std::max(cached_elements / (depth + 1), fewest);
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

void PackedMatrices::multiply(std::span<const Product> products, ThreadPool& threads) const {
  const int64_t rows = std::ssize(products[0].a.rows), height = rows_per_block(rows, depth_);
  const int64_t blocks = parts_of(rows, height);
  threads.split(std::ssize(products) * blocks * panel_count_, height * depth_, [&](int64_t first, int64_t last) {
    for (int64_t task = first; task < last; ++task) {
      Product block = products[task / panel_count_ / blocks];
      const int64_t top = task / panel_count_ % blocks * height;
      block.a = block.a.part(top, std::min(height, rows - top));
      block.y += top * columns_;
      multiply_panel(block, task % panel_count_);
    }
  });
}

void PackedMatrices::multiply(const Product& product) const {
  for (int64_t panel = 0; panel < panel_count_; ++panel) multiply_panel(product, panel);
}

void PackedMatrices::multiply_panel(const Product& product, int64_t panel) const {
  const int64_t width = loops_.panel_width, left = panel * width, columns = std::min(width, columns_ - left);
  const Rows<const float> panels =
      Rows<const float>{panels_.data(), depth_ * width}.from(product.matrix * panel_count_);
  std::array<float, widest_panel> bias = {};
  if (product.bias) std::copy_n(product.bias + left, columns, bias.begin());
  loops_.multiply_panel({.a = product.a,
                         .panel = panels[panel],
                         .bias = bias.data(),
                         .next_panel = panels[panel + 1 < panel_count_ ? panel + 1 : 0],
                         .y = {product.y + left, columns_},
                         .columns = columns,
                         .clamp = product.clamp});
}

}  // namespace circlet::fast
