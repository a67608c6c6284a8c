// Part of simd.cpp: sums along rows and down columns.

// These are left to the compiler's vectorizer, as it converts to float64 as well as we would.
template <class Term>
HWY_INLINE double sum_of(int64_t length, Term term) {
  constexpr int64_t ways = 16;
  std::array<double, ways> sums = {};
  int64_t i = 0;
  for (; i + ways <= length; i += ways) {
    for (int64_t way = 0; way < ways; ++way) sums[way] += term(i + way);
  }
  double sum = std::accumulate(sums.begin(), sums.end(), 0.0);
  for (; i < length; ++i) sum += term(i);
  return sum;
}

double sum_row(const float* x, int64_t length) {
  return sum_of(length, [&](int64_t i) CIRCLET_INLINED { return x[i]; });
}

void add_row(const float* x, double* sums, int64_t length) {
  for (int64_t i = 0; i < length; ++i) sums[i] += x[i];
}

void sum_columns(const ColumnSumTask& task) {
  std::fill_n(task.sums, task.length, 0);
  std::fill_n(task.squares, task.length, 0);
  // The sums stay in registers for a few rows at a time.
  constexpr int64_t band = 8;
  for (int64_t top = 0; top < task.rows; top += band) {
    for_each_pack<4>(task.length, [&]<class P>(int64_t i) CIRCLET_INLINED {
      const P centre = P::load(task.centre + i);
      P sum = 0, square = 0;
      for (int64_t row = top; row < std::min(top + band, task.rows); ++row) {
        const P deviation = P::load(task.x + row * task.length + i) - centre;
        sum = sum + deviation;
        square = mul_add(deviation, deviation, square);
      }
      (P::load(task.sums + i) + sum).store(task.sums + i);
      (P::load(task.squares + i) + square).store(task.squares + i);
    });
  }
}
