// Part of simd.cpp: from the sums of a layer to its 8-bit results.

/// For a vector of columns, by the formula itself.
HWY_NOINLINE void rescale_exactly(const ColumnScales& scales, const RescaleTask& task, int64_t row, int64_t first) {
  const int32_t* const sums = task.sums[row] + first;
  const int64_t column = task.left + first;
  std::byte codes[lanes];
  if (scales.factors.empty()) {
    const Multipliers scale(hn::LoadU(Words(), &scales.mantissas[column]),
                            hn::LoadU(Words(), &scales.exponents[column]));
    store_codes(saturated(scale(hn::LoadU(Words(), sums)), scales.saturate), codes);
  } else {
    for (int64_t i = 0; i < lanes; ++i)
      codes[i] = static_cast<std::byte>(scales.saturate(integer::nearest(sums[i] * scales.factors[column + i])));
  }
  std::copy_n(codes, std::min(lanes, task.columns - first), task.y[row] + first);
}

/// Float32 settles all but the products that lie near a tie. Added to 1536, a code has 13 bits of fraction, and errs by
/// less than the last of them. `Signed` is false if every negative sum is clamped.
template <int64_t Vectors, bool Signed>
HWY_INLINE void rescale_by_floats(const ColumnScales& scales, const RescaleTask& given, int64_t first) {
  using P = Pack<Floats, Vectors>;
  constexpr int fraction_bits = 13;
  constexpr float base = 1536.5F, last_bit = 1.0F / (1 << fraction_bits);
  const RescaleTask task = given;
  const P factor = P::load(&scales.rough_factors[task.left + first]),
          nudge = P::load(&scales.nudges[task.left + first]);
  const auto [zero, low, high] = scales.saturate;
  const float offset = base + last_bit + static_cast<float>(zero);
  const Clamp limits{base + static_cast<float>(low), base + static_cast<float>(high)};
  const WordVector upper_fraction = hn::Set(Words(), (1 << fraction_bits) - 2);
  for (int64_t row = 0; row < task.rows; ++row) {
    const P sums = P::of([&](int64_t i) CIRCLET_INLINED {
      return hn::ConvertTo(Floats(), hn::LoadU(Words(), task.sums[row] + first + i * lanes));
    });
    const P codes = clamped(mul_add(sums + (Signed ? with_sign_of(nudge, sums) : nudge), factor, offset), limits);
    WordVector least = upper_fraction;
    HWY_UNROLL(4)
    for (int64_t i = 0; i < Vectors; ++i) {
      const WordVector bits = hn::BitCast(Words(), codes[i]), fraction = hn::And(bits, upper_fraction);
      store_codes(hn::ShiftRight<fraction_bits>(bits), task.y[row] + first + i * lanes);
      least = i == 0 ? fraction : hn::Min(least, fraction);
    }
    if (HWY_LIKELY(has_no_zero(least))) continue;
    for (int64_t i = 0; i < Vectors; ++i) rescale_exactly(scales, given, row, first + i * lanes);
  }
}

void rescale_sums(const ColumnScales& scales, const RescaleTask& task) {
  const int64_t rough = scales.rough_factors.empty() ? 0 : task.columns;
  const bool is_signed = scales.saturate.low < scales.saturate.zero_point;
  int64_t first = 0;
  for (; first + 4 * lanes <= rough; first += 4 * lanes)
    is_signed ? rescale_by_floats<4, true>(scales, task, first) : rescale_by_floats<4, false>(scales, task, first);
  for (; first + lanes <= rough; first += lanes) rescale_by_floats<1, true>(scales, task, first);
  for (; first < task.columns; first += lanes) {
    for (int64_t row = 0; row < task.rows; ++row) rescale_exactly(scales, task, row, first);
  }
}
