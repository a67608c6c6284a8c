// Part of simd.cpp: quantized tensors. The formulas are those of integer/fixed_point.h, a vector at a time.

using Words = hn::RebindToSigned<Floats>;
using WordVector = hn::Vec<Words>;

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

template <class T>
HWY_INLINE void store_codes(WordVector codes, T* y) {
  hn::StoreU(hn::DemoteTo(hn::Rebind<T, Words>(), codes), hn::Rebind<T, Words>(), y);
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

/// For numbers below 2^22. Returns false if one is within `margin` of a tie.
HWY_INLINE bool round_if_clear(Vector steps, float margin, WordVector& nearest) {
  // Adding it rounds to a whole number, and leaves that in the lowest bits.
  const Vector rounder = hn::Set(Floats(), 0x1.8p23F), rounded = hn::Add(steps, rounder);
  nearest = hn::Sub(hn::BitCast(Words(), rounded), hn::BitCast(Words(), rounder));
  const Vector distance = hn::Abs(hn::Sub(steps, hn::Sub(rounded, rounder)));
  return hn::AllFalse(Floats(), hn::Ge(distance, hn::Set(Floats(), 0.5F - margin)));
}

HWY_INLINE WordVector saturated(WordVector steps, integer::Saturation limits) {
  const auto [zero, low, high] = limits;
  return hn::Add(hn::Min(hn::Max(steps, hn::Set(Words(), low - zero)), hn::Set(Words(), high - zero)),
                 hn::Set(Words(), zero));
}

HWY_INLINE auto vectorized(const integer::Addition& f) {
  const auto real = [](const integer::Multiplier& factor) { return std::ldexp(factor.mantissa, factor.exponent - 31); };
  const double to_result = std::ldexp(real(f.sum), f.headroom), of_a = real(f.a) * to_result,
               of_b = real(f.b) * to_result * f.sign;
  // For bytes, float32 settles all but the sums that lie near a tie.
  const bool has_shortcut = f.saturate.high - f.saturate.low < 256 && f.headroom == 20 && of_a + std::abs(of_b) < 8;
  return [=, a = Multipliers(f.a, f.headroom), b = Multipliers(f.b, f.headroom), sum = Multipliers(f.sum),
          factor_a = hn::Set(Floats(), static_cast<float>(of_a)),
          factor_b = hn::Set(Floats(), static_cast<float>(of_b))](WordVector x, WordVector y) CIRCLET_INLINED {
    x = hn::Sub(x, hn::Set(Words(), f.zero_a));
    y = hn::Sub(y, hn::Set(Words(), f.zero_b));
    const Vector steps =
        hn::MulAdd(hn::ConvertTo(Floats(), x), factor_a, hn::Mul(hn::ConvertTo(Floats(), y), factor_b));
    if (WordVector nearest; has_shortcut && round_if_clear(steps, 1e-3F, nearest))
      return saturated(nearest, f.saturate);
    return saturated(sum(f.sign > 0 ? hn::Add(a(x), b(y)) : hn::Sub(a(x), b(y))), f.saturate);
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
    const WordVector only_a = hn::Set(Words(), *a), only_b = hn::Set(Words(), *b);
    int64_t i = 0;
    for (; i + lanes <= task.length; i += lanes)
      store_codes(of_vectors(task.a_repeats ? only_a : load_codes(a + i), task.b_repeats ? only_b : load_codes(b + i)),
                  y + i);
    for (; i < task.length; ++i) y[i] = static_cast<T>(formula(a[task.a_repeats ? 0 : i], b[task.b_repeats ? 0 : i]));
  });
}

/// `load(row, i)` gives the steps of a vector of columns.
template <class Load>
HWY_INLINE void write_rescaled(const RescaleTask& task, int64_t i, Load load) {
  const hn::Rebind<uint8_t, Words> bytes;
  const int64_t count = std::min(lanes, task.columns - i);
  for (int64_t row = 0; row < task.rows; ++row) {
    const WordVector wide = saturated(load(task.sums + row * 2 * lanes + i), task.saturate);
    // Highway 1.0.3's TruncateTo is wrong for AVX3_DL.
    const auto codes = hn::DemoteTo(bytes, hn::And(wide, hn::Set(Words(), 255)));
    auto* const y = reinterpret_cast<uint8_t*>(task.y[row] + i);
    uint8_t aside[lanes];
    hn::StoreU(codes, bytes, count == lanes ? y : aside);
    if (count < lanes) std::copy_n(aside, count, y);
  }
}

void rescale_sums(const RescaleTask& given) {
  const RescaleTask task = given;
  for (int64_t i = 0; i < task.columns; i += lanes) {
    if (!task.factors) {
      const Multipliers scale(hn::LoadU(Words(), task.mantissas + i), hn::LoadU(Words(), task.exponents + i));
      write_rescaled(task, i, [&](const int32_t* sums) CIRCLET_INLINED { return scale(hn::LoadU(Words(), sums)); });
      continue;
    }
    // Float32 settles all but the products that lie near a tie.
    float narrow[lanes];
    std::transform(task.factors + i, task.factors + i + lanes, narrow,
                   [](double factor) { return static_cast<float>(factor); });
    const Vector factors = hn::LoadU(Floats(), narrow), limit = hn::Set(Floats(), 512);
    write_rescaled(task, i, [&](const int32_t* sums) CIRCLET_INLINED {
      const Vector steps = hn::Mul(hn::ConvertTo(Floats(), hn::LoadU(Words(), sums)), factors);
      if (WordVector nearest; round_if_clear(hn::Min(hn::Max(steps, hn::Neg(limit)), limit), 2e-4F, nearest))
        return nearest;
      int32_t exact[lanes];
      for (int64_t j = 0; j < lanes; ++j)
        exact[j] = static_cast<int32_t>(integer::nearest(std::clamp(sums[j] * task.factors[i + j], -512.0, 512.0)));
      return hn::LoadU(Words(), exact);
    });
  }
}

void widen_codes(Codes x, int32_t zero_point, int16_t* y, int64_t length) {
  with_codes(x, [&](const auto* codes) CIRCLET_INLINED {
    for (int64_t i = 0; i < length; ++i) y[i] = static_cast<int16_t>(codes[i] - zero_point);
  });
}

void dequantize_codes(Codes x, float scale, int32_t zero_point, float* y, int64_t length) {
  with_codes(x, [&](const auto* codes) CIRCLET_INLINED {
    for (int64_t i = 0; i < length; ++i) y[i] = scale * static_cast<float>(codes[i] - zero_point);
  });
}

void quantize_floats(const float* x, float scale, int32_t zero_point, Codes y, int64_t length) {
  const auto code = [&]<class D>(D d, const float* from) CIRCLET_INLINED {
    const hn::RebindToSigned<D> words;
    const auto steps = hn::Div(hn::LoadU(d, from), hn::Set(d, scale));
    // With the float just below one half, truncation rounds halves away from zero and nothing else wrongly.
    const auto rounded =
        hn::CopySign(hn::Min(hn::Add(hn::Abs(steps), hn::Set(d, 0.49999997F)), hn::Set(d, 1e6F)), steps);
    return hn::IfThenZeroElse(hn::RebindMask(words, hn::IsNaN(steps)),
                              hn::Add(hn::ConvertTo(words, rounded), hn::Set(words, zero_point)));
  };
  with_codes(y, [&]<class T>(T* codes) CIRCLET_INLINED {
    using Limits = std::numeric_limits<T>;
    int64_t i = 0;
    for (; i + lanes <= length; i += lanes)
      store_codes(hn::Min(code(Floats(), x + i), hn::Set(Words(), Limits::max())), codes + i);
    for (; i < length; ++i)
      codes[i] =
          static_cast<T>(std::clamp<int32_t>(hn::GetLane(code(OneFloat(), x + i)), Limits::min(), Limits::max()));
  });
}

template <int Bits>
HWY_INLINE void multiply_blocks_of(const BlockTask& task) {
  using Columns = Pack<Floats, std::min<int64_t>(4, block_panel_width / lanes)>;
  constexpr int codes_in_word = 32 / Bits;
  for (int64_t left = 0; left < block_panel_width; left += Columns::size) {
    const float* x = task.x;
    const int32_t* words = task.words + left;
    Columns total = 0;
    for (int64_t block = 0; block < task.blocks; ++block) {
      Columns sum = 0;
      for (int64_t k = 0; k < task.block_size; k += codes_in_word, x += codes_in_word, words += block_panel_width) {
        constexpr int64_t ahead = 512;
        __builtin_prefetch(words + ahead);
        __builtin_prefetch(words + ahead + block_panel_width / 2);
        [&]<int... Code>(std::integer_sequence<int, Code...>) CIRCLET_INLINED {
          const auto weights = [&]<int Above>() CIRCLET_INLINED {
            return Columns::of([&](int64_t i) CIRCLET_INLINED {
              return hn::ConvertTo(
                  Floats(), hn::ShiftRight<32 - Bits>(hn::ShiftLeft<Above>(hn::LoadU(Words(), words + i * lanes))));
            });
          };
          ((sum = mul_add(weights.template operator()<32 - Bits - Code * Bits>(), x[Code], sum)), ...);
        }(std::make_integer_sequence<int, codes_in_word>());
      }
      total = mul_add(sum, Columns::load(task.scales + block * block_panel_width + left), total);
    }
    total.store(task.y + left);
  }
}

void multiply_blocks(const BlockTask& task) {
  return task.bits == 4 ? multiply_blocks_of<4>(task) : multiply_blocks_of<8>(task);
}
