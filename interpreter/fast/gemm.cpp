#include "interpreter/fast/gemm.h"

#include "interpreter/batches.h"
#include "interpreter/reference/strided.h"

namespace circlet::fast {
namespace {

// A block of the left-hand side stays in the second cache, while a slice of one panel stays in the first.
constexpr int64_t block_rows = 240, block_depth = 256, block_panels = 8;

int64_t parts_of(int64_t size, int64_t part) { return (size + part - 1) / part; }

}  // namespace

PackedMatrices::PackedMatrices(const Tensor& matrices, bool transposed, MemoryPool* memory)
    : extents_(matrices.extents()),
      depth_(extents_[extents_.size() - (transposed ? 1 : 2)]),
      columns_(extents_[extents_.size() - (transposed ? 2 : 1)]),
      panel_count_(parts_of(columns_, loops_.panel_width)) {
  const int64_t count = product(batch_extents(extents_)), width = loops_.panel_width, whole = columns_ / width;
  panels_ = allocate(memory, DType::F32, {count, panel_count_, depth_, width});
  const int64_t down = transposed ? 1 : columns_, across = transposed ? depth_ : 1;
  reference::View from{matrices, {depth_ * columns_, width * across, down, across}}, to{panels_};
  reference::copy_block({count, whole, depth_, width}, from, to);
  if (whole == panel_count_) return;
  from.start = whole * from.strides[1];
  to.start = whole * to.strides[1];
  reference::copy_block({count, 1, depth_, width}, {Tensor::filled(DType::F32, {}, 0), Ints(4, 0)}, to);
  reference::copy_block({count, 1, depth_, columns_ % width}, from, to);
}

void PackedMatrices::multiply(std::span<const Product> products, int64_t rows, const float* bias,
                              ThreadPool& threads) const {
  std::vector<float> padded_bias(panel_count_ * loops_.panel_width);
  if (bias) std::copy_n(bias, columns_, padded_bias.begin());
  const int64_t down = parts_of(rows, block_rows), across = parts_of(panel_count_, block_panels);
  threads.run(std::ssize(products) * down * across, [&](int64_t task) {
    const Product& whole = products[task / across / down];
    const int64_t top = task / across % down * block_rows;
    multiply_block({whole.a + top * depth_, whole.matrix, whole.y + top * columns_}, std::min(block_rows, rows - top),
                   task % across * block_panels, padded_bias.data());
  });
}

void PackedMatrices::multiply_block(const Product& product, int64_t rows, int64_t first_panel,
                                    const float* bias) const {
  const int64_t width = loops_.panel_width, last_panel = std::min(first_panel + block_panels, panel_count_);
  const float* const panels = panels_.as<float>().data() + product.matrix * panel_count_ * depth_ * width;
  // The sums of a panel that reaches past the last column are kept aside.
  std::array<float, block_rows * widest_panel> aside;
  const Rows<float> result{product.y, columns_}, overhang{aside.data(), width};
  for (int64_t k = 0; k == 0 || k < depth_; k += block_depth) {
    for (int64_t panel = first_panel; panel < last_panel; ++panel) {
      const int64_t left = panel * width;
      const Rows<float> y = left + width <= columns_ ? result.from(0, left) : overhang;
      loops_.multiply_panel({.a = {product.a + k, depth_},
                             .start = {k == 0 ? bias + left : y.data, k == 0 ? 0 : y.stride},
                             .panel = panels + (panel * depth_ + k) * width,
                             .y = y,
                             .rows = rows,
                             .depth = std::min(block_depth, depth_ - k)});
    }
  }
  if (last_panel * width <= columns_) return;
  const int64_t spare = columns_ % width;
  for (int64_t row = 0; row < rows; ++row) std::copy_n(overhang[row], spare, result[row] + columns_ - spare);
}

}  // namespace circlet::fast
