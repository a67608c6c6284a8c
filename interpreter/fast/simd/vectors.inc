// Part of simd.cpp: the vocabulary of all loops.

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using OneFloat = hn::CappedTag<float, 1>;
using Vector = hn::Vec<Floats>;
constexpr int64_t lanes = hn::MaxLanes(Floats());

/// A float32 sum of more elements would drift.
constexpr int64_t longest_float_sum = 8192;

// For lambdas, which do not inherit the instruction set.
#define CIRCLET_INLINED HWY_ATTR __attribute__((always_inline))

/// Several vectors that take each step of a formula together. A processor looks only so far ahead, so one vector
/// after the other would leave it waiting on the long chain of an exponential.
template <class D, int64_t Count>
struct Pack {
  static constexpr int64_t size = Count * hn::MaxLanes(D());
  hn::Vec<D> parts[Count];

  Pack() = default;
  HWY_INLINE Pack(float number) {  // NOLINT(google-explicit-constructor)
    *this = of([&](int64_t) CIRCLET_INLINED { return hn::Set(D(), number); });
  }
  template <class Part>
  static HWY_INLINE Pack of(Part part) {
    Pack pack;
    HWY_UNROLL(8)
    for (int64_t i = 0; i < Count; ++i) pack.parts[i] = part(i);
    return pack;
  }
  static HWY_INLINE Pack load(const float* x) {
    return of([&](int64_t i) CIRCLET_INLINED { return hn::LoadU(D(), x + i * hn::MaxLanes(D())); });
  }
  HWY_INLINE void store(float* y) const {
    HWY_UNROLL(8)
    for (int64_t i = 0; i < Count; ++i) hn::StoreU(parts[i], D(), y + i * hn::MaxLanes(D()));
  }
  HWY_INLINE hn::Vec<D> operator[](int64_t i) const { return parts[i]; }

  HWY_INLINE float sum() const {
    hn::Vec<D> total = parts[0];
    for (int64_t i = 1; i < Count; ++i) total = hn::Add(total, parts[i]);
    return hn::GetLane(hn::SumOfLanes(D(), total));
  }
};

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
CIRCLET_LANEWISE(abs, hn::Abs(a[i]))
CIRCLET_LANEWISE(sqrt, hn::Sqrt(a[i]))
CIRCLET_LANEWISE(mul_add, hn::MulAdd(a[i], b[i], c[i]), Like<P> b, Like<P> c)
CIRCLET_LANEWISE(with_sign_of, hn::CopySign(a[i], b[i]), Like<P> b)
/// Moves the lowest bits of each float into its exponent.
CIRCLET_LANEWISE(as_exponent, hn::BitCast(D(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<D>(), a[i]))))
// With a NaN for `a` or `b`, these choose `otherwise`.
CIRCLET_LANEWISE(if_less, hn::IfThenElse(hn::Lt(a[i], b[i]), then[i], otherwise[i]), Like<P> b, Like<P> then,
                 Like<P> otherwise)
CIRCLET_LANEWISE(if_at_most, hn::IfThenElse(hn::Le(a[i], b[i]), then[i], otherwise[i]), Like<P> b, Like<P> then,
                 Like<P> otherwise)
CIRCLET_LANEWISE(zero_if_less, hn::IfThenZeroElse(hn::Lt(a[i], b[i]), otherwise[i]), Like<P> b, Like<P> otherwise)
// Both give NaN if either operand is NaN, and the third gives what the processor likes.
CIRCLET_LANEWISE(maximum, hn::IfThenElse(hn::Or(hn::Gt(a[i], b[i]), hn::IsNaN(a[i])), a[i], b[i]), Like<P> b)
CIRCLET_LANEWISE(minimum, hn::IfThenElse(hn::Or(hn::Lt(a[i], b[i]), hn::IsNaN(a[i])), a[i], b[i]), Like<P> b)
CIRCLET_LANEWISE(maximum_of_numbers, hn::Max(a[i], b[i]), Like<P> b)
#undef CIRCLET_LANEWISE

template <class P>
HWY_INLINE P clamped(P x, Clamp clamp) {
  return if_at_most(x, clamp.low, clamp.low, if_less(P(clamp.high), x, clamp.high, x));
}

/// Covers `length` elements with calls of `visit.operator()<P>(first)`, for packs P of at most `Widest` vectors.
template <int64_t Widest, class Visit>
HWY_INLINE void for_each_pack(int64_t length, Visit visit) {
  int64_t i = 0;
  for (; i + Widest * lanes <= length; i += Widest * lanes) visit.template operator()<Pack<Floats, Widest>>(i);
  if constexpr (lanes > 1 && Widest > 1) {
    for (; i + lanes <= length; i += lanes) visit.template operator()<Pack<Floats, 1>>(i);
  }
  for (; i < length; ++i) visit.template operator()<Pack<OneFloat, 1>>(i);
}
