// Part of simd.cpp: normalization, one row at a time, so that a row is read from memory once.

/// Of deviations from some centre: their mean, and that of their squares.
template <class T>
struct Means {
  T plain = 0, squared = 0;

  T variance() const { return std::max<T>(squared - plain * plain, 0); }
};

template <class P>
struct Sums {
  P plain, squared;

  HWY_INLINE Sums() : plain(0), squared(0) {}
  HWY_INLINE void add(P deviation) {
    plain = plain + deviation;
    squared = mul_add(deviation, deviation, squared);
  }
};

HWY_INLINE Means<double> means_about(float centre, const float* x, int64_t length) {
  double plain = 0, squared = 0;
  const auto add = [&]<class P>(int64_t first, int64_t last) CIRCLET_INLINED {
    Sums<P> sums;
    for (int64_t i = first; i < last; i += P::size) sums.add(P::load(x + i) - centre);
    plain += sums.plain.sum();
    squared += sums.squared.sum();
  };
  using Four = Pack<Floats, 4>;
  const int64_t whole = length - length % Four::size;
  for (int64_t i = 0; i < whole; i += longest_float_sum) {
    add.template operator()<Four>(i, std::min(i + longest_float_sum, whole));
  }
  add.template operator()<Pack<OneFloat, 1>>(whole, length);
  return {plain / static_cast<double>(length), squared / static_cast<double>(length)};
}

/// For any row. The variance is taken about the mean.
void normalize_carefully(const NormTask& task, int64_t row) {
  const float *x = task.x[row], *scale = task.scale[row], *shift = task.shift[row];
  float* y = task.y[row];
  // Measured from the first element, an offset never enters the sum, and a constant row is exact.
  const float centre = task.centred ? static_cast<float>(x[0] + means_about(x[0], x, task.length).plain) : 0;
  Means<double> means = means_about(centre, x, task.length);
  if (!task.centred) means.plain = 0;
  const float factor = 1 / std::sqrt(static_cast<float>(means.variance()) + task.epsilon);
  const float offset = static_cast<float>(-means.plain) * factor;
  const auto write = [&]<class P>(int64_t i, P times, P plus) CIRCLET_INLINED {
    mul_add(mul_add(P::load(x + i) - centre, factor, offset), times, plus).store(y + i);
  };
  if (task.piece == 1) {
    return for_each_pack<2>(
        task.length, [&]<class P>(int64_t i) CIRCLET_INLINED { write(i, P::load(scale + i), P::load(shift + i)); });
  }
  for (int64_t start = 0; start < task.length; start += task.piece) {
    const float times = *scale++, plus = *shift++;
    for_each_pack<2>(task.piece, [&]<class P>(int64_t i) CIRCLET_INLINED { write(start + i, P(times), P(plus)); });
  }
}

/// normalized(x) = x * factor + offset, from sums about zero. They cancel unless the mean is small beside the spread.
struct Guess {
  float factor = 0, offset = 0;
  bool is_accurate = false;
};

/// Writes one row by its guess, and meanwhile sums a later one, so that memory never idles. Returns that one's guess.
template <bool Prefetches>
HWY_INLINE Guess write_and_sum(const NormTask& task, int64_t row, Guess guess, int64_t later) {
  const float *x = task.x[row], *later_x = task.x[later], *scale = task.scale[row], *shift = task.shift[row];
  float* y = task.y[row];
  Means<float> means;
  int64_t i = 0;
  const auto cover_with = [&]<class P>() CIRCLET_INLINED {
    Sums<P> sums;
    for (; i + P::size <= task.length; i += P::size) {
      constexpr int64_t cache_line = 16, ahead = 768;
      for (int64_t j = 0; Prefetches && j < P::size; j += cache_line) {
        __builtin_prefetch(later_x + i + j + ahead);
        __builtin_prefetch(y + i + j + ahead, 1);
      }
      sums.add(P::load(later_x + i));
      mul_add(mul_add(P::load(x + i), guess.factor, guess.offset), P::load(scale + i), P::load(shift + i)).store(y + i);
    }
    means = {means.plain + sums.plain.sum(), means.squared + sums.squared.sum()};
  };
  cover_with.template operator()<Pack<Floats, 4>>();
  if (i + lanes <= task.length) cover_with.template operator()<Pack<Floats, 1>>();
  if (i < task.length) cover_with.template operator()<Pack<OneFloat, 1>>();
  const float share = 1 / static_cast<float>(task.length);
  means = {task.centred ? means.plain * share : 0, means.squared * share};
  const float factor = 1 / std::sqrt(means.variance() + task.epsilon);
  return {factor, -means.plain * factor, 2 * means.plain * means.plain <= means.squared && means.squared < infinity};
}

template <bool Prefetches>
HWY_NOINLINE void normalize_by_guessing(const NormTask task) {
  // A row is summed two turns before it is written, so that nothing waits for the scalar steps to its guess. What the
  // first two turns write is overwritten.
  Guess present, next;
  for (int64_t row = -2; row < task.rows; ++row) {
    const int64_t written = std::max<int64_t>(row, 0), summed = std::min(row + 2, task.rows - 1);
    const Guess later = write_and_sum<Prefetches>(task, written, present, summed);
    if (row >= 0 && !present.is_accurate) normalize_carefully(task, row);
    present = std::exchange(next, later);
  }
}

void normalize_rows(const NormTask& task) {
  if (task.piece == 1 && task.length <= longest_float_sum) {
    return task.is_far ? normalize_by_guessing<true>(task) : normalize_by_guessing<false>(task);
  }
  for (int64_t row = 0; row < task.rows; ++row) normalize_carefully(task, row);
}

void affine_columns(const ColumnAffineTask& given) {
  const ColumnAffineTask task = given;
  for (int64_t start = 0; start < task.rows * task.length; start += task.length) {
    for_each_pack<2>(task.length, [&]<class P>(int64_t i) CIRCLET_INLINED {
      const P deviation = P::load(task.x + start + i) - P::load(task.centre + i);
      mul_add(deviation, P::load(task.scale + i), P::load(task.shift + i)).store(task.y + start + i);
    });
  }
}
