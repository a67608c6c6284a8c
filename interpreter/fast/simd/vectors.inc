// Part of simd.cpp: the vocabulary of all loops.

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using OneFloat = hn::CappedTag<float, 1>;
using Vector = hn::Vec<Floats>;
using Words = hn::RebindToSigned<Floats>;
using WordVector = hn::Vec<Words>;
constexpr int64_t lanes = hn::MaxLanes(Floats());
constexpr bool is_x86 = HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128;
constexpr bool is_aarch64 = HWY_ARCH_ARM_A64 && HWY_TARGET == HWY_NEON;
constexpr int64_t vector_registers = is_aarch64 || lanes == 16 ? 32 : 16;

/// A float32 sum of more elements would drift.
constexpr int64_t longest_float_sum = 8192;

// For lambdas, which do not inherit the instruction set.
#define CIRCLET_INLINED HWY_ATTR __attribute__((always_inline))

/// The same value, but in a register, and the optimizer forgets where it came from. GCC would otherwise load it again
/// for each use, or rearrange a loop around it until the registers spill.
template <class T>
HWY_INLINE T opaque(T value) {
  if constexpr (std::is_pointer_v<T>) {
    asm("" : "+r"(value));
  } else if constexpr (is_x86) {
    asm("" : "+v"(value.raw));
  }
  return value;
}

/// Several vectors that take each step of a formula together. A processor looks only so far ahead, so one vector
/// after the other would leave it waiting on the long chain of an exponential.
template <class D, int64_t Count>
struct Pack {
  using Lane = hn::TFromD<D>;
  static constexpr int64_t size = Count * hn::MaxLanes(D());
  hn::Vec<D> parts[Count];

  Pack() = default;
  HWY_INLINE Pack(Lane number) {  // NOLINT(google-explicit-constructor)
    *this = of([&](int64_t) CIRCLET_INLINED { return hn::Set(D(), number); });
  }
  template <class Part>
  static HWY_INLINE Pack of(Part part) {
    Pack pack;
    HWY_UNROLL(8)
    for (int64_t i = 0; i < Count; ++i) pack.parts[i] = part(i);
    return pack;
  }
  static HWY_INLINE Pack load(const Lane* x) {
    return of([&](int64_t i) CIRCLET_INLINED { return hn::LoadU(D(), x + i * hn::MaxLanes(D())); });
  }
  HWY_INLINE void store(Lane* y) const {
    HWY_UNROLL(8)
    for (int64_t i = 0; i < Count; ++i) hn::StoreU(parts[i], D(), y + i * hn::MaxLanes(D()));
  }
  /// For a pack that is soon loaded or stored.
  static HWY_INLINE void prefetch(const Lane* x) {
    constexpr int64_t cache_line = 64 / sizeof(Lane);
    HWY_UNROLL(8)
    for (int64_t i = 0; i < size; i += cache_line) __builtin_prefetch(x + i);
  }
  /// Of the last vector, only these lanes.
  HWY_INLINE void store_with_last(hn::Mask<D> chosen, float* y) const {
    HWY_UNROLL(8)
    for (int64_t i = 0; i + 1 < Count; ++i) hn::StoreU(parts[i], D(), y + i * hn::MaxLanes(D()));
    hn::BlendedStore(parts[Count - 1], chosen, D(), y + size - hn::MaxLanes(D()));
  }
  HWY_INLINE hn::Vec<D> operator[](int64_t i) const { return parts[i]; }

  HWY_INLINE float sum() const {
    hn::Vec<D> total = parts[0];
    for (int64_t i = 1; i < Count; ++i) total = hn::Add(total, parts[i]);
    return hn::GetLane(hn::SumOfLanes(D(), total));
  }
};

/// Highway has MulAdd for floats only.
template <class V>
HWY_INLINE V multiply_and_add(V a, V b, V c) {
  if constexpr (std::is_integral_v<hn::TFromV<V>>) {
    return hn::Add(hn::Mul(a, b), c);
  } else {
    return hn::MulAdd(a, b, c);
  }
}

/// A number in this place is made a pack like the one beside it.
template <class P>
using Like = std::type_identity_t<P>;

#define CIRCLET_LANEWISE(name, formula, ...)                          \
  template <class D, int64_t N, class P = Pack<D, N>>                 \
  HWY_INLINE P name(Pack<D, N> a __VA_OPT__(, ) __VA_ARGS__) {        \
    return P::of([&](int64_t i) CIRCLET_INLINED { return formula; }); \
  }
CIRCLET_LANEWISE(operator+, hn::Add(a[i], b[i]), Like<P> b)
CIRCLET_LANEWISE(operator-, hn::Sub(a[i], b[i]), Like<P> b)
CIRCLET_LANEWISE(operator*, hn::Mul(a[i], b[i]), Like<P> b)
CIRCLET_LANEWISE(operator/, hn::Div(a[i], b[i]), Like<P> b)
CIRCLET_LANEWISE(operator-, hn::Neg(a[i]))
CIRCLET_LANEWISE(opaque, opaque(a[i]))
CIRCLET_LANEWISE(abs, hn::Abs(a[i]))
CIRCLET_LANEWISE(sqrt, hn::Sqrt(a[i]))
CIRCLET_LANEWISE(mul_add, multiply_and_add(a[i], b[i], c[i]), Like<P> b, Like<P> c)
CIRCLET_LANEWISE(with_sign_of, hn::CopySign(a[i], b[i]), Like<P> b)
/// Moves the lowest bits of each float into its exponent.
CIRCLET_LANEWISE(as_exponent, hn::BitCast(D(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<D>(), a[i]))))
// With a NaN for `a` or `b`, these choose `otherwise`.
CIRCLET_LANEWISE(if_less, hn::IfThenElse(hn::Lt(a[i], b[i]), then[i], otherwise[i]), Like<P> b, Like<P> then,
                 Like<P> otherwise)
CIRCLET_LANEWISE(if_at_most, hn::IfThenElse(hn::Le(a[i], b[i]), then[i], otherwise[i]), Like<P> b, Like<P> then,
                 Like<P> otherwise)
CIRCLET_LANEWISE(zero_if_less, hn::IfThenZeroElse(hn::Lt(a[i], b[i]), otherwise[i]), Like<P> b, Like<P> otherwise)
// Two give NaN if either operand is NaN, and the other two give what the processor likes.
CIRCLET_LANEWISE(maximum, hn::IfThenElse(hn::Or(hn::Gt(a[i], b[i]), hn::IsNaN(a[i])), a[i], b[i]), Like<P> b)
CIRCLET_LANEWISE(minimum, hn::IfThenElse(hn::Or(hn::Lt(a[i], b[i]), hn::IsNaN(a[i])), a[i], b[i]), Like<P> b)
CIRCLET_LANEWISE(maximum_of_numbers, hn::Max(a[i], b[i]), Like<P> b)
CIRCLET_LANEWISE(minimum_of_numbers, hn::Min(a[i], b[i]), Like<P> b)
#undef CIRCLET_LANEWISE

template <class P>
HWY_INLINE P clamped(P x, Clamp clamp) {
  // The instructions of x86 give their second operand if either is NaN.
  if constexpr (is_x86) return minimum_of_numbers(P(clamp.high), maximum_of_numbers(P(clamp.low), x));
  return if_at_most(x, clamp.low, clamp.low, if_less(P(clamp.high), x, clamp.high, x));
}

using FourFloats = hn::CappedTag<float, 4>;
using Totals = Pack<FourFloats, 1>;

/// The sum of each vector's lanes, in fewer steps than one after the other would take.
#if HWY_TARGET == HWY_SCALAR
HWY_INLINE Totals totals_of(Pack<Floats, 1> x) { return x.sum(); }
#else
template <class D>
HWY_INLINE hn::Vec<FourFloats> sum_of_blocks(D, hn::Vec<D> x) {
  if constexpr (hn::MaxLanes(D()) == Totals::size) {
    return x;
  } else {
    const hn::Half<D> half;
    return sum_of_blocks(half, hn::Add(hn::LowerHalf(half, x), hn::UpperHalf(half, x)));
  }
}

HWY_INLINE Totals totals_of(Pack<Floats, 4> x) {
  const auto merged = [](Vector a, Vector b) CIRCLET_INLINED {
    return hn::Add(hn::InterleaveLower(Floats(), a, b), hn::InterleaveUpper(Floats(), a, b));
  };
  const Vector blocks = merged(merged(x[0], x[2]), merged(x[1], x[3]));
  return Totals::of([&](int64_t) CIRCLET_INLINED { return sum_of_blocks(Floats(), blocks); });
}
#endif

/// Covers `length` elements with calls of `visit.operator()<P>(first)`, for packs P of at most `Widest` vectors.
template <int64_t Widest, class Lane = float, class Visit>
HWY_INLINE void for_each_pack(int64_t length, Visit visit) {
  using One = Pack<hn::ScalableTag<Lane>, 1>;
  using Wide = Pack<hn::ScalableTag<Lane>, Widest>;
  int64_t i = 0;
  for (; i + Wide::size <= length; i += Wide::size) visit.template operator()<Wide>(i);
  if constexpr (One::size > 1 && Widest > 1) {
    for (; i + One::size <= length; i += One::size) visit.template operator()<One>(i);
  }
  for (; i < length; ++i) visit.template operator()<Pack<hn::CappedTag<Lane, 1>, 1>>(i);
}
