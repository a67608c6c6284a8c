// Part of simd.cpp: exponentials and what is made of them. The polynomials are minimax fits of the relative error.

/// c0 + x * (c1 + x * (...)).
template <class P, class... Higher>
HWY_INLINE P polynomial(P x, float lowest, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return lowest;
  } else {
    return mul_add(polynomial(x, higher...), x, lowest);
  }
}

/// e^x for x up to 64, as 2^n * e^r.
template <class P>
HWY_INLINE P bounded_exp(P x) {
  // 2^n is lifted and e^r lowered by 2^32, so that only their product is ever subnormal.
  constexpr float low = 0x1p-32F, exponent_bias = 127 + 32;
  // Adding it rounds to a whole number, and leaves that in the lowest bits.
  constexpr float rounder = 0x1.8p23F + exponent_bias;
  // n times the first part of ln 2 is exact.
  constexpr float ln2_head = 0.693359375F, ln2_rest = std::numbers::ln2 - ln2_head;
  const P rounded = mul_add(x, std::numbers::log2e_v<float>, rounder), n = rounded - rounder;
  const P r = mul_add(n, -ln2_rest, mul_add(n, -ln2_head, x));
  const P power = polynomial(r, low, low * 0.999999702F, low * 0.499991477F, low * 0.166676372F, low * 0.0418979861F,
                             low * 0.00829031784F);
  return zero_if_less(x, -104, power * as_exponent(rounded));
}

template <class P>
HWY_INLINE P exp(P x) {
  const P root = bounded_exp(if_less(P(100), x, 100, x) * 0.5F);
  return root * root;
}

template <class P>
HWY_INLINE P logistic(P x) {
  const P small = bounded_exp(-abs(x));
  return if_less(x, 0, small, 1) / (small + 1);
}

template <class P>
HWY_INLINE P tanh(P x) {
  const P size = abs(x), square = x * x, small = bounded_exp(size * -2);
  const P series = polynomial(square, -0.333331496F, 0.133259863F, -0.0530528985F, 0.0172568616F);
  return with_sign_of(if_less(size, 0.5F, mul_add(size * square, series, size), (P(1) - small) / (small + 1)), x);
}

template <class P>
HWY_INLINE P gelu(P x) {
  // The normal distribution's tail beyond |x|, which stays accurate where 1 + erf would cancel.
  const P t = P(1) / mul_add(abs(x), 0.3F, 1);
  const P ratio = polynomial(t, 0.119641393F, 0.120615363F, 0.100506574F, 0.127401486F, -0.0527972803F, 0.206608251F,
                             -0.157955527F, 0.035979744F);
  const P tail = t * ratio * bounded_exp(x * x * -0.5F);
  return x * if_less(x, 0, tail, P(1) - tail);
}

template <class P>
HWY_INLINE P gelu_by_tanh(P x) {
  // (1 + tanh(u)) / 2 = logistic(2 * u).
  constexpr float linear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * logistic(x * mul_add(x * x, linear * 0.044715F, linear));
}
