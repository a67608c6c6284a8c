// Part of simd.cpp: the innermost loops of a matrix product.

/// Twelve sums, two vectors of the panel and one factor fit sixteen registers.
constexpr int64_t tile_rows = 6, tile_vectors = 2, panel_width = tile_vectors * lanes;
static_assert(panel_width <= widest_panel);

template <int64_t Height>
HWY_INLINE void multiply_tile(const PanelTask& task, int64_t top) {
  const Floats d;
  const Rows<const float> a = task.a.from(top);
  Vector sums[Height * tile_vectors];
  HWY_UNROLL(16)
  for (int64_t i = 0; i < Height * tile_vectors; ++i) {
    sums[i] = hn::LoadU(d, task.start[top + i / tile_vectors] + i % tile_vectors * lanes);
  }
  HWY_UNROLL(4)
  for (int64_t k = 0; k < task.depth; ++k) {
    HWY_UNROLL(16)
    for (int64_t i = 0; i < Height * tile_vectors; ++i) {
      const Vector b = hn::LoadU(d, task.panel + k * panel_width + i % tile_vectors * lanes);
      sums[i] = hn::MulAdd(hn::Set(d, a[i / tile_vectors][k]), b, sums[i]);
    }
  }
  HWY_UNROLL(16)
  for (int64_t i = 0; i < Height * tile_vectors; ++i) {
    hn::StoreU(sums[i], d, task.y[top + i / tile_vectors] + i % tile_vectors * lanes);
  }
}

/// Covers the rows from `top` on with tiles of that height, and what is left with lower ones.
template <int64_t Height>
HWY_INLINE void multiply_tiles(const PanelTask& task, int64_t top) {
  for (; top + Height <= task.rows; top += Height) multiply_tile<Height>(task, top);
  if constexpr (Height > 1) multiply_tiles<Height - 1>(task, top);
}

void multiply_panel(const PanelTask& task) { multiply_tiles<tile_rows>(task, 0); }
