// Part of simd.cpp: the transforms of Winograd's F(4x4, 3x3), at the points 0, 1, -1, 2, -2 and infinity.

template <class P>
HWY_INLINE std::array<P, 6> at_six_points(const std::array<P, 6>& d) {
  const P even = mul_add(d[2], -4, d[4]), odd = mul_add(d[1], -4, d[3]), near_even = d[4] - d[2],
          near_odd = d[3] - d[1];
  return {mul_add(d[0], 4, mul_add(d[2], -5, d[4])),
          even + odd,
          even - odd,
          mul_add(near_odd, 2, near_even),
          mul_add(near_odd, -2, near_even),
          mul_add(d[1], 4, mul_add(d[3], -5, d[5]))};
}

template <class P>
HWY_INLINE std::array<P, 4> from_six_points(const std::array<P, 6>& m) {
  const P sum = m[1] + m[2], difference = m[1] - m[2], far_sum = m[3] + m[4], far_difference = m[3] - m[4];
  return {m[0] + sum + far_sum, mul_add(far_difference, 2, difference), mul_add(far_sum, 4, sum),
          mul_add(m[5], 4, mul_add(far_difference, 8, difference))};
}

template <class P, class Element>
HWY_INLINE std::array<P, 6> six_of(Element element) {
  return {element(0), element(1), element(2), element(3), element(4), element(5)};
}

template <class T>
void spread_tile(const std::array<const T*, 36>& pixels, Rows<T> points, int64_t channels) {
  for_each_pack<1, T>(channels, [&]<class P>(int64_t c) CIRCLET_INLINED {
    std::array<std::array<P, 6>, 6> rows;
    for (int y = 0; y < 6; ++y)
      rows[y] = at_six_points(six_of<P>([&](int x) CIRCLET_INLINED { return P::load(pixels[6 * y + x] + c); }));
    for (int x = 0; x < 6; ++x) {
      const std::array<P, 6> column = at_six_points(six_of<P>([&](int y) CIRCLET_INLINED { return rows[y][x]; }));
      for (int y = 0; y < 6; ++y) column[y].store(points[6 * y + x] + c);
    }
  });
}

/// Calls `use(pixel, sum)` for some channels of each of the 16 pixels.
template <class P, class T, class Use>
HWY_INLINE void for_each_sum(Rows<const T> points, int64_t channel, Use use) {
  std::array<std::array<P, 4>, 6> rows;
  for (int y = 0; y < 6; ++y)
    rows[y] = from_six_points(six_of<P>([&](int x) CIRCLET_INLINED { return P::load(points[6 * y + x] + channel); }));
  for (int x = 0; x < 4; ++x) {
    const std::array<P, 4> column = from_six_points(six_of<P>([&](int y) CIRCLET_INLINED { return rows[y][x]; }));
    for (int y = 0; y < 4; ++y) use(4 * y + x, column[y]);
  }
}

bool collect_tile(Rows<const float> points, const float* bias, Clamp clamp, const std::array<float*, 16>& pixels,
                  int64_t channels) {
  float zeros = 0;
  for_each_pack<1>(channels, [&]<class P>(int64_t c) CIRCLET_INLINED {
    P zero = 0;
    for_each_sum<P>(points, c, [&](int pixel, P sum) CIRCLET_INLINED {
      zero = mul_add(sum, 0, zero);
      clamped(sum + P::load(bias + c), clamp).store(pixels[pixel] + c);
    });
    zeros += zero.sum();
  });
  return zeros == 0;
}

/// The sums are 24 * 24 = 9 * 64 times too large, and have wrapped around. Modulo 2^32, nine has an inverse.
void collect_integer_tile(Rows<const int32_t> points, const int32_t* bias, const std::array<int32_t*, 16>& pixels,
                          int64_t channels) {
  constexpr int32_t ninth = 0x38e38e39;
  static_assert(9U * ninth == 1);
  for_each_pack<1, int32_t>(channels, [&]<class P>(int64_t c) CIRCLET_INLINED {
    for_each_sum<P>(points, c, [&](int pixel, P sum) CIRCLET_INLINED {
      const P exact = P::of([&](int64_t i) CIRCLET_INLINED { return hn::ShiftRight<6>((sum * ninth)[i]); });
      (exact + P::load(bias + c)).store(pixels[pixel] + c);
    });
  });
}
