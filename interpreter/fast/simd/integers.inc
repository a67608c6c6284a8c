// Part of simd.cpp: quantized tensors. The formulas are those of integer/fixed_point.h, a vector at a time.

template <class Work>
HWY_INLINE void with_codes(Codes x, Work work) {
  if (x.dtype == DType::I8) return work(reinterpret_cast<int8_t*>(x.data));
  if (x.dtype == DType::U8) return work(reinterpret_cast<uint8_t*>(x.data));
  work(reinterpret_cast<int16_t*>(x.data));
}

template <class T>
HWY_INLINE WordVector load_codes(const T* x) {
  return hn::PromoteTo(Words(), hn::LoadU(hn::Rebind<T, Words>(), x));
}

/// Of a code for a byte, only the lowest bits count.
template <class T>
HWY_INLINE void store_codes(WordVector codes, T* y) {
  if constexpr (sizeof(T) == 2) {
    hn::StoreU(hn::DemoteTo(hn::Rebind<T, Words>(), codes), hn::Rebind<T, Words>(), y);
  } else {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    // Highway 1.0.3's TruncateTo is wrong for AVX3_DL.
    _mm_storeu_si128(reinterpret_cast<__m128i*>(y), _mm512_maskz_cvtepi32_epi8(0xffff, codes.raw));
#else
    const hn::Rebind<uint8_t, Words> bytes;
    hn::StoreU(hn::TruncateTo(bytes, hn::BitCast(hn::RebindToUnsigned<Words>(), codes)), bytes,
               reinterpret_cast<uint8_t*>(y));
#endif
  }
}

HWY_INLINE WordVector high_product(WordVector a, WordVector b) {
#if HWY_TARGET == HWY_SCALAR
  return hn::Set(Words(), integer::high_product(hn::GetLane(a), hn::GetLane(b)));
#else
  const hn::Repartition<uint64_t, Words> wide;
  const auto product = [&](auto x, auto y) CIRCLET_INLINED {
    return hn::Add(hn::BitCast(wide, hn::MulEven(hn::BitCast(Words(), x), hn::BitCast(Words(), y))),
                   hn::Set(wide, 1 << 30));
  };
  const auto even = product(a, b),
             odd = product(hn::ShiftRight<32>(hn::BitCast(wide, a)), hn::ShiftRight<32>(hn::BitCast(wide, b)));
  return hn::OddEven(hn::BitCast(Words(), hn::ShiftLeft<1>(odd)), hn::BitCast(Words(), hn::ShiftRight<31>(even)));
#endif
}

/// A Multiplier in each lane.
struct Multipliers {
  WordVector mantissa, left, right, mask;

  HWY_INLINE Multipliers(WordVector mantissas, WordVector exponents)
      : mantissa(mantissas),
        left(hn::Max(exponents, hn::Zero(Words()))),
        right(hn::Sub(left, exponents)),
        mask(hn::Sub(hn::Shl(hn::Set(Words(), 1), right), hn::Set(Words(), 1))) {}
  HWY_INLINE explicit Multipliers(integer::Multiplier one, int32_t headroom = 0)
      : Multipliers(hn::Set(Words(), one.mantissa), hn::Set(Words(), one.exponent)) {
    left = hn::Add(left, hn::Set(Words(), headroom));
  }

  HWY_INLINE WordVector operator()(WordVector x) const {
    x = high_product(hn::Shl(x, left), mantissa);
    const WordVector threshold = hn::Sub(hn::ShiftRight<1>(mask), hn::BroadcastSignBit(x)), floor = hn::Shr(x, right);
    return hn::IfThenElse(hn::Gt(hn::And(x, mask), threshold), hn::Add(floor, hn::Set(Words(), 1)), floor);
  }
};

HWY_INLINE bool has_no_zero(WordVector x) { return hn::AllFalse(Words(), hn::Eq(x, hn::Zero(Words()))); }

HWY_INLINE WordVector saturated(WordVector centred, integer::Saturation limits) {
  const auto [zero, low, high] = limits;
  return hn::Add(hn::Min(hn::Max(centred, hn::Set(Words(), low - zero)), hn::Set(Words(), high - zero)),
                 hn::Set(Words(), zero));
}

HWY_INLINE auto vectorized(const integer::Addition& f) {
  const auto real = [](const integer::Multiplier& factor) { return std::ldexp(factor.mantissa, factor.exponent - 31); };
  const double to_result = std::ldexp(real(f.sum), f.headroom), of_a = real(f.a) * to_result,
               of_b = real(f.b) * to_result * f.sign;
  // For bytes, a plain sum with so many bits of fraction settles all but those that lie near a tie. Rounding its two
  // factors costs 255 units, and the formula's own roundings less than 32.
  constexpr int32_t margin = 512;
  const int bits = 21 - std::ilogb(of_a + std::abs(of_b) + 1);
  const bool has_shortcut = f.headroom == 20 && bits >= 16;
  const auto fixed = [&](double x) {
    return has_shortcut ? static_cast<int32_t>(std::lround(std::ldexp(x, bits))) : 0;
  };
  const WordVector factor_a = hn::Set(Words(), fixed(of_a)), factor_b = hn::Set(Words(), fixed(of_b));
  const WordVector start =
      hn::Set(Words(), fixed(f.saturate.zero_point + 0.5) + margin - fixed(of_a) * f.zero_a - fixed(of_b) * f.zero_b);
  const WordVector shift = hn::Set(Words(), bits);
  const WordVector upper_fraction = hn::Set(Words(), has_shortcut ? fixed(1) - 2 * margin : 0);
  return [=, a = Multipliers(f.a, f.headroom), b = Multipliers(f.b, f.headroom), sum = Multipliers(f.sum)](
             WordVector x, WordVector y) CIRCLET_INLINED {
    const WordVector code = hn::Add(hn::Add(start, hn::Mul(x, factor_a)), hn::Mul(y, factor_b));
    if (HWY_LIKELY(has_no_zero(hn::And(code, upper_fraction))))
      return hn::Clamp(hn::Shr(code, shift), hn::Set(Words(), f.saturate.low), hn::Set(Words(), f.saturate.high));
    x = a(hn::Sub(x, hn::Set(Words(), f.zero_a)));
    y = b(hn::Sub(y, hn::Set(Words(), f.zero_b)));
    return saturated(sum(f.sign > 0 ? hn::Add(x, y) : hn::Sub(x, y)), f.saturate);
  };
}

HWY_INLINE auto vectorized(const integer::Multiplication& f) {
  return [f, product = Multipliers(f.product)](WordVector x, WordVector y) CIRCLET_INLINED {
    return saturated(product(hn::Mul(hn::Sub(x, hn::Set(Words(), f.zero_a)), hn::Sub(y, hn::Set(Words(), f.zero_b)))),
                     f.saturate);
  };
}

template <class Formula>
void combine_codes(const Formula& formula, const CodeTask& given) {
  const CodeTask task = given;
  const auto of_vectors = vectorized(formula);
  with_codes(task.y, [&]<class T>(T* y) CIRCLET_INLINED {
    const T *a = reinterpret_cast<const T*>(task.a.data), *b = reinterpret_cast<const T*>(task.b.data);
    T only_a[lanes], only_b[lanes];
    std::fill_n(only_a, lanes, *a);
    std::fill_n(only_b, lanes, *b);
    const Rows<const T> as = task.a_repeats ? Rows<const T>{only_a, 0} : Rows<const T>{a, 1},
                        bs = task.b_repeats ? Rows<const T>{only_b, 0} : Rows<const T>{b, 1};
    int64_t i = 0;
    for (; i + lanes <= task.length; i += lanes) store_codes(of_vectors(load_codes(as[i]), load_codes(bs[i])), y + i);
    for (; i < task.length; ++i) y[i] = static_cast<T>(formula(*as[i], *bs[i]));
  });
}

void widen_codes(Codes x, int32_t zero_point, int16_t* y, int64_t length) {
  with_codes(x, [&](const auto* codes) CIRCLET_INLINED {
    for (int64_t i = 0; i < length; ++i) y[i] = static_cast<int16_t>(codes[i] - zero_point);
  });
}

void flip_bytes(const uint8_t* x, uint8_t bits, uint8_t* y, int64_t length) {
  for (int64_t i = 0; i < length; ++i) y[i] = x[i] ^ bits;
}

void dequantize_codes(Codes x, float scale, int32_t zero_point, float* y, int64_t length) {
  with_codes(x, [&](const auto* codes) CIRCLET_INLINED {
    for (int64_t i = 0; i < length; ++i) y[i] = scale * static_cast<float>(codes[i] - zero_point);
  });
}

void quantize_floats(const float* x, float scale, int32_t zero_point, Codes y, int64_t length) {
  const auto code = [&]<class D>(D d, const float* from) CIRCLET_INLINED {
    const hn::RebindToSigned<D> words;
    const auto scaled = hn::Div(hn::LoadU(d, from), hn::Set(d, scale));
    // With the float just below one half, truncation rounds halves away from zero and nothing else wrongly.
    const auto rounded =
        hn::CopySign(hn::Min(hn::Add(hn::Abs(scaled), hn::Set(d, 0.49999997F)), hn::Set(d, 1e6F)), scaled);
    return hn::IfThenZeroElse(hn::RebindMask(words, hn::IsNaN(scaled)),
                              hn::Add(hn::ConvertTo(words, rounded), hn::Set(words, zero_point)));
  };
  with_codes(y, [&]<class T>(T* codes) CIRCLET_INLINED {
    using Limits = std::numeric_limits<T>;
    int64_t i = 0;
    for (; i + lanes <= length; i += lanes)
      store_codes(hn::Clamp(code(Floats(), x + i), hn::Set(Words(), Limits::min()), hn::Set(Words(), Limits::max())),
                  codes + i);
    for (; i < length; ++i)
      codes[i] =
          static_cast<T>(std::clamp<int32_t>(hn::GetLane(code(OneFloat(), x + i)), Limits::min(), Limits::max()));
  });
}
