// Part of simd.cpp: normalization, one row at a time, so that a row is read from memory once.

/// Of deviations from some centre: their mean, and that of their squares.
struct Means {
  double plain = 0, squared = 0;

  double variance() const { return std::max(squared - plain * plain, 0.0); }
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

HWY_INLINE Means means_about(float centre, const float* x, int64_t length) {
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
  Means means = means_about(centre, x, task.length);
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
/// P has a lane for each row.
template <class P>
struct Guess {
  P factor, offset;
  /// 1 or 0.
  P is_accurate;

  static HWY_INLINE Guess from(P sum, P sum_of_squares, const NormTask& task) {
    const float share = 1 / static_cast<float>(task.length);
    const P mean = task.centred ? sum * share : 0, mean_square = sum_of_squares * share;
    const P factor = P(1) / sqrt(mean_square - mean * mean + task.epsilon);
    return {factor, -mean * factor, if_at_most(mean * mean * 2, mean_square, if_less(mean_square, infinity, 1, 0), 0)};
  }
};
using RowGuess = Guess<Pack<OneFloat, 1>>;

/// For data that is not in the near caches: asks for what comes well after a pack.
template <class P>
HWY_INLINE void prefetch_beyond(const float* x, const float* y) {
  constexpr int64_t ahead = 768;
  P::prefetch(x + ahead);
  P::prefetch(y + ahead);
}

/// Writes one row by its guess, and meanwhile sums a later one, so that memory never idles. Returns that one's guess.
template <bool Prefetches>
HWY_INLINE RowGuess write_and_sum(const NormTask& task, int64_t row, RowGuess guess, int64_t later) {
  const float *x = task.x[row], *later_x = task.x[later], *scale = task.scale[row], *shift = task.shift[row];
  float* y = task.y[row];
  const float factor = guess.factor.sum(), offset = guess.offset.sum();
  float sum = 0, sum_of_squares = 0;
  int64_t i = 0;
  const auto cover_with = [&]<class P>() CIRCLET_INLINED {
    Sums<P> sums;
    for (; i + P::size <= task.length; i += P::size) {
      if (Prefetches) prefetch_beyond<P>(later_x + i, y + i);
      sums.add(P::load(later_x + i));
      mul_add(mul_add(P::load(x + i), factor, offset), P::load(scale + i), P::load(shift + i)).store(y + i);
    }
    sum += sums.plain.sum();
    sum_of_squares += sums.squared.sum();
  };
  cover_with.template operator()<Pack<Floats, 4>>();
  if (i + lanes <= task.length) cover_with.template operator()<Pack<Floats, 1>>();
  if (i < task.length) cover_with.template operator()<Pack<OneFloat, 1>>();
  return RowGuess::from(sum, sum_of_squares, task);
}

template <bool Prefetches>
HWY_NOINLINE void normalize_by_guessing(const NormTask task) {
  // A row is summed two turns before it is written, so that nothing waits for the scalar steps to its guess. What the
  // first two turns write is overwritten.
  RowGuess present{0, 0, 0}, next = present;
  for (int64_t row = -2; row < task.rows; ++row) {
    const int64_t written = std::max<int64_t>(row, 0), summed = std::min(row + 2, task.rows - 1);
    const RowGuess later = write_and_sum<Prefetches>(task, written, present, summed);
    if (row >= 0 && present.is_accurate.sum() == 0) normalize_carefully(task, row);
    present = std::exchange(next, later);
  }
}

/// A short row would spend its time on its guess, and on loading the scale and the shift. So a group of rows shares the
/// steps to their guesses, and the parameters stay in registers.
template <int64_t Vectors>
HWY_NOINLINE void normalize_short_rows(const NormTask task) {
  using Row = Pack<Floats, Vectors>;
  constexpr int64_t height = Totals::size;
  const Row scale = Row::load(task.scale.data), shift = Row::load(task.shift.data);
  Guess<Totals> guess{0, 0, 0};
  // Each turn writes one group and sums the next. What the first turn writes is overwritten.
  for (int64_t top = -height; top < task.rows; top += height) {
    float factors[height], offsets[height], is_accurate[height];
    guess.factor.store(factors), guess.offset.store(offsets), guess.is_accurate.store(is_accurate);
    const bool are_all_accurate = guess.is_accurate.sum() == height;
    Pack<Floats, height> sums, squares;
    HWY_UNROLL(4)
    for (int64_t i = 0; i < height; ++i) {
      const int64_t row = std::clamp<int64_t>(top + i, 0, task.rows - 1);
      const float *x = task.x[row], *later_x = task.x[std::min(top + height + i, task.rows - 1)];
      float* y = task.y[row];
      Sums<Pack<Floats, 1>> later;
      HWY_UNROLL(8)
      for (int64_t j = 0; j < Vectors; ++j) {
        using P = Pack<Floats, 1>;
        if (task.is_far) prefetch_beyond<P>(later_x + j * lanes, y + j * lanes);
        later.add(P::load(later_x + j * lanes));
        hn::StoreU(hn::MulAdd(mul_add(P::load(x + j * lanes), factors[i], offsets[i])[0], scale[j], shift[j]), Floats(),
                   y + j * lanes);
      }
      sums.parts[i] = later.plain[0], squares.parts[i] = later.squared[0];
    }
    guess = Guess<Totals>::from(totals_of(sums), totals_of(squares), task);
    for (int64_t row = top; !are_all_accurate && 0 <= row && row < std::min(top + height, task.rows); ++row) {
      if (is_accurate[row - top] == 0) normalize_carefully(task, row);
    }
  }
}

void normalize_rows(const NormTask& task) {
  if (task.piece == 1 && task.scale.stride == 0 && task.shift.stride == 0) {
    if (task.length == 4 * lanes) return normalize_short_rows<4>(task);
    if (task.length == 6 * lanes) return normalize_short_rows<6>(task);
    if (task.length == 8 * lanes) return normalize_short_rows<8>(task);
  }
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
