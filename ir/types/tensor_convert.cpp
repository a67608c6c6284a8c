// Tensor::converted: every element type to every other.
#include <bit>
#include <cmath>
#include <limits>

#include "ir/types/tensor.h"

namespace circlet {
namespace {

/// A 16-bit IEEE-style float: float16 has 10 bits of fraction, bfloat16 has 7.
template <int FractionBits>
struct ShortFloat {
  static constexpr int top_exponent = (1 << (15 - FractionBits)) - 1;
  static constexpr int bias = top_exponent / 2;
  static constexpr int one = 1 << FractionBits;
  static constexpr int infinity = top_exponent * one;
  uint16_t bits;

  static ShortFloat nearest(double value) {
    const int sign = std::signbit(value) ? 0x8000 : 0;
    if (!std::isfinite(value)) return {static_cast<uint16_t>(sign | infinity | (std::isnan(value) ? one / 2 : 0))};
    const int exponent = std::max(std::ilogb(value), 1 - bias);
    // A fraction that rounds up to 2 carries into the exponent by itself.
    const int fraction = static_cast<int>(std::nearbyint(std::ldexp(std::abs(value), FractionBits - exponent)));
    return {static_cast<uint16_t>(sign | std::min((exponent + bias - 1) * one + fraction, infinity))};
  }

  float widened() const {
    const uint32_t sign = static_cast<uint32_t>(bits & 0x8000) << 16;
    const uint32_t magnitude = bits & 0x7fff;
    const uint32_t aligned = magnitude << (23 - FractionBits);
    if (magnitude >= infinity) return std::bit_cast<float>(sign | 0x7f800000 | aligned);
    constexpr auto rebias = std::bit_cast<float>(static_cast<uint32_t>(254 - bias) << 23);
    return std::bit_cast<float>(sign | aligned) * rebias;
  }
};

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_class_v<From>) {
    return convert<To>(value.widened());
  } else if constexpr (std::is_class_v<To>) {
    return To::nearest(static_cast<double>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    return std::isnan(value) ? To{0} : static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <class Work>
void with_storage_type(DType dtype, Work&& work) {
  if (dtype == DType::F16) return work.template operator()<ShortFloat<10>>();
  if (dtype == DType::BF16) return work.template operator()<ShortFloat<7>>();
  dispatch<float, double, bool, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t>(
      unpacked(dtype), work);
}

template <class From>
void convert_all(const From* source, const Tensor& result) {
  with_storage_type(result.dtype(), [&]<class To>() {
    std::transform(source, source + result.size(), reinterpret_cast<To*>(result.bytes().data()),
                   [](From value) { return convert<To>(value); });
  });
}

}  // namespace

Tensor Tensor::converted(DType dtype) const {
  if (dtype == dtype_) return *this;
  Tensor result(dtype, extents_);
  with_storage_type(dtype_, [&]<class From>() { convert_all(reinterpret_cast<const From*>(data_.get()), result); });
  return result;
}

}  // namespace circlet
