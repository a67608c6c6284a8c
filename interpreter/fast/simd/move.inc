// Part of simd.cpp: copying and transposing.

void copy_rows(Operand x, Rows<float> y, int64_t rows, int64_t length) {
  for (int64_t row = 0; row < rows; ++row) {
    const float *from = x.rows[row], only = *from;
    float* const to = y[row];
    for_each_pack<2>(
        length, [&]<class P>(int64_t i) CIRCLET_INLINED { (x.repeats ? P(only) : P::load(from + i)).store(to + i); });
  }
}

#if HWY_TARGET == HWY_SCALAR
HWY_INLINE void transpose_strip(Rows<const float> x, Rows<float> y) {
  for (int64_t row = 0; row < 4; ++row) *y[row] = x[0][row];
}
#else
/// A vector whose blocks of four come from every fourth row.
template <class D>
HWY_INLINE hn::Vec<D> load_blocks(D d, Rows<const float> x) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return hn::LoadU(d, x.data);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_blocks(half, x.from(hn::MaxLanes(half))), load_blocks(half, x));
  }
}

/// y[4, lanes] = the transposed x[lanes, 4].
HWY_INLINE void transpose_strip(Rows<const float> x, Rows<float> y) {
  const Floats d;
  const Vector x0 = load_blocks(d, x), x1 = load_blocks(d, x.from(1));
  const Vector x2 = load_blocks(d, x.from(2)), x3 = load_blocks(d, x.from(3));
  const Vector even_low = hn::InterleaveLower(d, x0, x2), odd_low = hn::InterleaveLower(d, x1, x3);
  const Vector even_high = hn::InterleaveUpper(d, x0, x2), odd_high = hn::InterleaveUpper(d, x1, x3);
  hn::StoreU(hn::InterleaveLower(d, even_low, odd_low), d, y[0]);
  hn::StoreU(hn::InterleaveUpper(d, even_low, odd_low), d, y[1]);
  hn::StoreU(hn::InterleaveLower(d, even_high, odd_high), d, y[2]);
  hn::StoreU(hn::InterleaveUpper(d, even_high, odd_high), d, y[3]);
}
#endif

void transpose_rows(Rows<const float> x, Rows<float> y, int64_t rows, int64_t length) {
  if (rows < 4 || length < lanes) {
    int64_t row = 0;
    // An image's three colors.
    for (const Floats d; length == 3 && y.stride == 3 && row + lanes <= rows; row += lanes)
      hn::StoreInterleaved3(hn::LoadU(d, x[0] + row), hn::LoadU(d, x[1] + row), hn::LoadU(d, x[2] + row), d, y[row]);
    for (; row < rows; ++row) {
      for (int64_t i = 0; i < length; ++i) y[row][i] = x[i][row];
    }
    return;
  }
  // A tile spans a cache line each way, and uses it up. Strips at the edges overlap those before them.
  constexpr int64_t side = 16;
  for (int64_t top = 0; top < rows; top += side) {
    for (int64_t left = 0; left < length; left += side) {
      for (int64_t row = top; row < std::min(top + side, rows); row += 4) {
        for (int64_t i = left; i < std::min(left + side, length); i += lanes) {
          const int64_t r = std::min(row, rows - 4), c = std::min(i, length - lanes);
          transpose_strip(x.from(c, r), y.from(r, c));
        }
      }
    }
  }
}
