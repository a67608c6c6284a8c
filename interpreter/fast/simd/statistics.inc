// Part of simd.cpp: what calibration gathers. All of it is left to the compiler's vectorizer.

/// Between the bits of a float and an integer of the same order, whose extremes a compiler may take in any order.
HWY_INLINE int32_t reordered(int32_t bits) { return bits ^ (bits >> 31 & INT32_MAX); }

Summary summarize(const float* x, int64_t length) {
  int32_t low = INT32_MAX, high = INT32_MIN;
  int64_t nonzeros = 0;
  for (int64_t i = 0; i < length; ++i) {
    const int32_t key = reordered(std::bit_cast<int32_t>(x[i]));
    low = std::min(low, key), high = std::max(high, key);
    nonzeros += x[i] != 0 ? 1 : 0;
  }
  return {std::bit_cast<float>(reordered(low)), std::bit_cast<float>(reordered(high)), nonzeros};
}

void extremes_of_groups(const float* __restrict x, float* __restrict lows, float* __restrict highs, int64_t groups) {
  for (int64_t group = 0; group < groups; ++group, x += neighbours_in_a_group) {
    float low = x[0], high = x[0];
    for (int64_t i = 1; i < neighbours_in_a_group; ++i) low = low < x[i] ? low : x[i], high = high > x[i] ? high : x[i];
    lows[group] = low, highs[group] = high;
  }
}

void observe_row(const float* __restrict x, float* __restrict lows, float* __restrict highs, float* __restrict sums,
                 float* __restrict squares, int64_t length) {
  for (int64_t i = 0; i < length; ++i) {
    lows[i] = lows[i] < x[i] ? lows[i] : x[i], highs[i] = highs[i] > x[i] ? highs[i] : x[i];
    sums[i] += x[i], squares[i] += x[i] * x[i];
  }
}

double squared_distance(const float* x, Operand y, int64_t length) {
  const float* const other = y.rows.data;
  const auto square = [](double a, double b) CIRCLET_INLINED { return (a - b) * (a - b); };
  if (y.repeats) return sum_of(length, [&, only = *other](int64_t i) CIRCLET_INLINED { return square(x[i], only); });
  return sum_of(length, [&](int64_t i) CIRCLET_INLINED { return square(x[i], other[i]); });
}
