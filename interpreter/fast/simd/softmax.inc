// Part of simd.cpp: softmax. A NaN needs no care, as it reaches the total and so the whole row.

/// On a row of at least one vector of D. The last vector overlaps the one before, which spares a scalar tail.
template <class D>
struct SoftmaxRow {
  using One = Pack<D, 1>;
  using Four = Pack<D, 4>;
  int64_t length, last = length - One::size;

  HWY_INLINE float peak(const float* x) const {
    Four peaks = -infinity;
    int64_t i = 0;
    for (; i + Four::size <= length; i += Four::size) peaks = maximum_of_numbers(peaks, Four::load(x + i));
    One peak = One::load(x + last);
    for (; i < last; i += One::size) peak = maximum_of_numbers(peak, One::load(x + i));
    const auto all = hn::Max(hn::Max(hn::Max(peaks[0], peaks[1]), hn::Max(peaks[2], peaks[3])), peak[0]);
    return hn::GetLane(hn::MaxOfLanes(D(), all));
  }

  /// Writes e^(x - peak), and returns the sum.
  HWY_INLINE float exponentiate(const float* x, float* y, float peak) const {
    const One end = bounded_exp(One::load(x + last) - peak);
    const auto add = [&]<class P>(P& sum, int64_t i) CIRCLET_INLINED {
      const P power = bounded_exp(P::load(x + i) - peak);
      power.store(y + i);
      sum = sum + power;
    };
    double total = 0;
    int64_t i = 0;
    while (i + Four::size < length) {
      Four sums = 0;
      for (const int64_t stop = std::min(i + longest_float_sum, length - Four::size); i < stop; i += Four::size)
        add(sums, i);
      total += sums.sum();
    }
    One sum = 0;
    for (; i < last; i += One::size) add(sum, i);
    end.store(y + last);
    sum.parts[0] = hn::Add(sum[0], hn::IfThenZeroElse(hn::FirstN(D(), i - last), end[0]));
    return static_cast<float>(total) + sum.sum();
  }

  HWY_INLINE void scale(float* y, float factor) const {
    const One end = One::load(y + last) * factor;
    HWY_UNROLL(4)
    for (int64_t i = 0; i < last; i += One::size) (One::load(y + i) * factor).store(y + i);
    end.store(y + last);
  }
};

template <class D>
HWY_INLINE void softmax_rows_by(const SoftmaxRow<D> row, const float* x, float* y, int64_t rows) {
  // Each stage ends in a slow chain of scalar steps. With the stages a row apart, nothing waits for those.
  float peak = 0, factor = 0;
  for (int64_t i = -1; i <= rows; ++i) {
    const float next_peak = i + 1 < rows ? row.peak(x + (i + 1) * row.length) : 0;
    const float total = i >= 0 && i < rows ? row.exponentiate(x + i * row.length, y + i * row.length, peak) : 1;
    if (i > 0) row.scale(y + (i - 1) * row.length, factor);
    peak = next_peak;
    factor = 1 / total;
  }
}

void softmax_rows(const float* x, float* y, int64_t rows, int64_t length) {
  if (length < lanes) return softmax_rows_by(SoftmaxRow<OneFloat>{length}, x, y, rows);
  softmax_rows_by(SoftmaxRow<Floats>{length}, x, y, rows);
}
