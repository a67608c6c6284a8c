// Part of simd.cpp: from the sums of a layer to its 8-bit results.

/// For a vector of columns, by the formula itself.
HWY_NOINLINE void rescale_exactly(const RescaleTask& task, int64_t row, int64_t left) {
  const int32_t* const sums = task.sums[row] + left;
  std::byte codes[lanes];
  if (task.factors) {
    for (int64_t i = 0; i < lanes; ++i)
      codes[i] = static_cast<std::byte>(task.saturate(integer::nearest(sums[i] * task.factors[left + i])));
  } else {
    const Multipliers scale(hn::LoadU(Words(), task.mantissas + left), hn::LoadU(Words(), task.exponents + left));
    store_codes(saturated(scale(hn::LoadU(Words(), sums)), task.saturate), codes);
  }
  std::copy_n(codes, std::min(lanes, task.columns - left), task.y[row] + left);
}

/// Float32 settles all but the products that lie near a tie. Added to 1536, a code has 13 bits of fraction, and errs by
/// less than the last of them. `Signed` is false if every negative sum is clamped.
template <int64_t Vectors, bool Signed>
HWY_INLINE void rescale_by_floats(const RescaleTask& given, int64_t left) {
  using P = Pack<Floats, Vectors>;
  constexpr int fraction_bits = 13;
  constexpr float base = 1536.5F, last_bit = 1.0F / (1 << fraction_bits);
  const RescaleTask task = given;
  // A Multiplier rounds twice, which is to round once after a small step away from zero.
  float factors[P::size], nudges[P::size];
  for (int64_t i = 0; i < P::size; ++i) {
    const float power = std::bit_cast<float>((127 + task.exponents[left + i] - 31) << 23);
    const auto mantissa = static_cast<float>(task.mantissas[left + i]);
    factors[i] = mantissa * power;
    nudges[i] = task.exponents[left + i] < 0 ? 0x1p30F / mantissa : 0;
  }
  for (int64_t i = 0; task.factors && i < P::size; ++i)
    factors[i] = static_cast<float>(task.factors[left + i]), nudges[i] = 0;
  const P factor = P::load(factors), nudge = P::load(nudges);
  const float offset = base + last_bit + static_cast<float>(task.saturate.zero_point);
  const Clamp limits{base + static_cast<float>(task.saturate.low), base + static_cast<float>(task.saturate.high)};
  for (int64_t row = 0; row < task.rows; ++row) {
    const P sums = P::of([&](int64_t i) CIRCLET_INLINED {
      return hn::ConvertTo(Floats(), hn::LoadU(Words(), task.sums[row] + left + i * lanes));
    });
    const P codes = clamped(mul_add(sums + (Signed ? with_sign_of(nudge, sums) : nudge), factor, offset), limits);
    const WordVector upper_fraction = hn::Set(Words(), (1 << fraction_bits) - 2);
    WordVector least = upper_fraction;
    HWY_UNROLL(4)
    for (int64_t i = 0; i < Vectors; ++i) {
      const WordVector bits = hn::BitCast(Words(), codes[i]);
      store_codes(hn::ShiftRight<fraction_bits>(bits), task.y[row] + left + i * lanes);
      least = i == 0 ? hn::And(bits, upper_fraction) : hn::Min(least, hn::And(bits, upper_fraction));
    }
    if (HWY_LIKELY(has_no_zero(least))) continue;
    for (int64_t i = 0; i < Vectors; ++i) rescale_exactly(given, row, left + i * lanes);
  }
}

void rescale_sums(const RescaleTask& task) {
  // A larger factor may overflow in the formula.
  const bool are_small = task.max_exponent <= 0;
  const bool is_signed = task.saturate.low < task.saturate.zero_point;
  int64_t left = 0;
  for (; are_small && left + 4 * lanes <= task.columns; left += 4 * lanes)
    is_signed ? rescale_by_floats<4, true>(task, left) : rescale_by_floats<4, false>(task, left);
  for (; are_small && left + lanes <= task.columns; left += lanes) rescale_by_floats<1, true>(task, left);
  for (; left < task.columns; left += lanes) {
    for (int64_t row = 0; row < task.rows; ++row) rescale_exactly(task, row, left);
  }
}
