// The arithmetic of LiteRT's integer kernels. Where each step rounds is part of their definition.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

namespace circlet::integer {

/// As std::round, but a compiler can vectorize it.
template <class T>
T nearest(T x) {
  constexpr T whole = 1 / std::numeric_limits<T>::epsilon();
  const T size = std::abs(x), even = size < whole ? size + whole - whole : size;
  return std::copysign(size - even == T(0.5) ? even + 1 : even, x);
}

/// a * b / 2^31. A half rounds up.
inline int32_t high_product(int32_t a, int32_t b) {
  return static_cast<int32_t>(static_cast<uint64_t>(int64_t{a} * b + (1 << 30)) >> 31);
}

/// x / 2^bits, for 0 to 31 bits. A half rounds away from zero.
inline int32_t shifted_right(int32_t x, int32_t bits) {
  const auto mask = static_cast<int32_t>((uint32_t{1} << bits) - 1);
  return (x >> bits) + ((x & mask) > (mask >> 1) + (x < 0 ? 1 : 0) ? 1 : 0);
}

/// A real factor as mantissa * 2^(exponent - 31).
struct Multiplier {
  int32_t mantissa = 0, exponent = 0;

  static Multiplier of(double factor) {
    int exponent = 0;
    int64_t mantissa = std::llround(std::ldexp(std::frexp(factor, &exponent), 31));
    if (mantissa == int64_t{1} << 31) mantissa /= 2, ++exponent;
    return exponent < -31 ? Multiplier() : Multiplier{static_cast<int32_t>(mantissa), std::min(exponent, 30)};
  }

  /// It rounds twice.
  int32_t operator()(int32_t x) const {
    return shifted_right(high_product(x << std::max(exponent, 0), mantissa), std::max(-exponent, 0));
  }

  /// For the sums of 16-bit layers, which leave room for only 16 bits of the mantissa.
  int64_t of_wide(int64_t x) const {
    const int64_t factor = std::min<int64_t>((int64_t{mantissa} + (1 << 15)) >> 16, 0x7fff),
                  bits = std::max(15 - exponent, 1);
    return static_cast<int64_t>(static_cast<uint64_t>(x) * factor + (uint64_t{1} << (bits - 1))) >> bits;
  }
};

/// The last step of a kernel: it adds the zero point, and clamps to the type and the fused activation.
struct Saturation {
  int32_t zero_point, low, high;

  template <class T>
  int32_t operator()(T centred) const {
    return static_cast<int32_t>(std::clamp<T>(centred, low - zero_point, high - zero_point)) + zero_point;
  }
};

/// ADD and SUB first bring both operands to one fine scale.
struct Addition {
  int32_t zero_a, zero_b, headroom;
  Multiplier a, b, sum;
  /// -1 for SUB.
  int32_t sign;
  Saturation saturate;

  int32_t operator()(int32_t x, int32_t y) const {
    return saturate(sum(a((x - zero_a) << headroom) + sign * b((y - zero_b) << headroom)));
  }
};

struct Multiplication {
  int32_t zero_a, zero_b;
  Multiplier product;
  Saturation saturate;

  int32_t operator()(int32_t x, int32_t y) const { return saturate(product((x - zero_a) * (y - zero_b))); }
};

}  // namespace circlet::integer
