// Part of simd.cpp: normalization, one row at a time, so that a row is read from memory once.

using OneFloat = hn::CappedTag<float, 1>;

/// The sum of x - centre, or of its square.
template <bool Squared>
HWY_INLINE float sum_about(float centre, const float* x, int64_t length) {
  const auto add = [&](auto d, int64_t i, auto sum) HWY_ATTR {
    const auto deviation = hn::Sub(hn::LoadU(d, x + i), hn::Set(d, centre));
    return Squared ? hn::MulAdd(deviation, deviation, sum) : hn::Add(deviation, sum);
  };
  const Floats d;
  Vector s0 = hn::Zero(d), s1 = s0, s2 = s0, s3 = s0;
  int64_t i = 0;
  for (; i + 4 * lanes <= length; i += 4 * lanes) {
    s0 = add(d, i, s0);
    s1 = add(d, i + lanes, s1);
    s2 = add(d, i + 2 * lanes, s2);
    s3 = add(d, i + 3 * lanes, s3);
  }
  for (; i + lanes <= length; i += lanes) s0 = add(d, i, s0);
  auto sum = hn::Set(OneFloat(), hn::GetLane(hn::SumOfLanes(d, hn::Add(hn::Add(s0, s1), hn::Add(s2, s3)))));
  for (; i < length; ++i) sum = add(OneFloat(), i, sum);
  return hn::GetLane(sum);
}

template <bool Squared>
HWY_INLINE float mean_about(float centre, const float* x, int64_t length) {
  // A float32 sum of very many terms drifts.
  constexpr int64_t block = 8192;
  if (length <= block) return sum_about<Squared>(centre, x, length) / static_cast<float>(length);
  double sum = 0;
  for (int64_t i = 0; i < length; i += block) sum += sum_about<Squared>(centre, x + i, std::min(block, length - i));
  return static_cast<float>(sum / static_cast<double>(length));
}

/// A mean as the float nearest to it and what that misses by, which matters under a large offset.
struct SplitMean {
  float nearest = 0, rest = 0;
};

HWY_INLINE SplitMean mean_of(const float* x, int64_t length) {
  // Measured from the first element, an offset never enters the sum, and a constant row is exact.
  const float excess = mean_about<false>(x[0], x, length), nearest = x[0] + excess;
  return {nearest, excess - (nearest - x[0])};
}

HWY_INLINE float inverse_spread(const float* x, int64_t length, SplitMean mean, float epsilon) {
  const float variance = mean_about<true>(mean.nearest, x, length) - mean.rest * mean.rest;
  return 1 / std::sqrt(std::max(variance, 0.0F) + epsilon);
}

HWY_INLINE void write_row(const NormTask& task, int64_t row, SplitMean mean, float factor) {
  const float *x = task.x[row], *scale = task.scale[row], *shift = task.shift[row];
  float* y = task.y[row];
  const auto write = [&](auto d, int64_t i) HWY_ATTR {
    const auto deviation = hn::Sub(hn::LoadU(d, x + i), hn::Set(d, mean.nearest));
    const auto normal = hn::MulAdd(deviation, hn::Set(d, factor), hn::Set(d, -mean.rest * factor));
    hn::StoreU(hn::MulAdd(normal, hn::LoadU(d, scale + i), hn::LoadU(d, shift + i)), d, y + i);
  };
  const int64_t length = task.length;
  int64_t i = 0;
  // The statistics are taken in bursts, so memory would idle unless later rows were fetched in between.
  constexpr int64_t cache_line = std::max<int64_t>(lanes, 16), short_row = 256;
  const int64_t later = std::min(row + (length <= short_row ? 8 : 4), task.rows - 1);
  const float *later_x = task.x[later], *later_y = task.y[later];
  for (; i + cache_line <= length; i += cache_line) {
    hwy::Prefetch(later_x + i);
    hwy::Prefetch(later_y + i);
    HWY_UNROLL(4)
    for (int64_t j = 0; j < cache_line; j += lanes) write(Floats(), i + j);
  }
  for (; i + lanes <= length; i += lanes) write(Floats(), i);
  for (; i < length; ++i) write(OneFloat(), i);
}

void normalize_rows(const NormTask& task) {
  // Each stage ends in a slow chain of scalar steps. With the stages a row apart, nothing waits for those.
  SplitMean next, present;
  float factor = 0;
  for (int64_t row = -2; row < task.rows; ++row) {
    if (row >= 0) write_row(task, row, present, factor);
    present = next;
    if (row + 1 >= 0 && row + 1 < task.rows)
      factor = inverse_spread(task.x[row + 1], task.length, present, task.epsilon);
    if (task.centred && row + 2 < task.rows) next = mean_of(task.x[row + 2], task.length);
  }
}
