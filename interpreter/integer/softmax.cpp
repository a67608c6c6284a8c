// In the comments, Qm.n is a fixed-point number with m bits before the point and n behind it.
#include <bit>

#include "interpreter/integer/kernels.h"

namespace circlet::integer {
namespace {

int32_t fixed(double x, int fraction_bits) { return static_cast<int32_t>(std::llround(std::ldexp(x, fraction_bits))); }
int32_t saturated(int64_t x) { return static_cast<int32_t>(std::clamp<int64_t>(x, INT32_MIN, INT32_MAX)); }

/// From Q5.26 to Q0.31, for x <= 0: a Taylor series around -1/8 for the last quarter, and a factor for each higher bit.
int32_t exp_of_negative(int32_t x) {
  if (x == 0) return INT32_MAX;
  constexpr int32_t quarter = 1 << 24;
  const int32_t last = (x & (quarter - 1)) - quarter, t = last * 32 + (1 << 28);
  const int32_t t2 = high_product(t, t), t3 = high_product(t2, t), t4 = high_product(t2, t2);
  const int32_t series = t + shifted_right(high_product(shifted_right(t4, 2) + t3, fixed(1.0 / 3, 31)) + t2, 1);
  const int32_t centre = fixed(std::exp(-0.125), 31);
  int32_t power = saturated(int64_t{centre} + high_product(centre, series));
  for (int bit = 0; bit < 7; ++bit) {
    if (((last - x) & quarter << bit) != 0) power = high_product(power, fixed(std::exp(-std::ldexp(0.25, bit)), 31));
  }
  return power;
}

/// 1 / (1 + x) in Q0.31, by three steps of Newton's method in Q2.29.
int32_t reciprocal_of_one_plus(int32_t x) {
  const auto half = static_cast<int32_t>((int64_t{x} + INT32_MAX + 1) / 2);
  int32_t y = fixed(48.0 / 17, 29) + high_product(half, fixed(-32.0 / 17, 29));
  for (int step = 0; step < 3; ++step) y += 4 * high_product(y, (1 << 29) - high_product(half, y));
  return saturated(int64_t{y} * 2);
}

/// `powers` gives the exponential by the distance from a row's peak, and `normalize` turns a row of them into results.
template <class Normalize>
Kernel by_rows(std::vector<int32_t> powers, const Normalize& normalize) {
  return [powers = std::move(powers), normalize](const KernelCall& call) -> Tensors {
    const TypedTensor<int32_t> y = call.read<int32_t>(0);
    const int64_t length = y.extents().back();
    for (int64_t start = 0; start < y.size(); start += length) {
      const std::span<int32_t> row(&y[start], length);
      for (const int32_t peak = std::ranges::max(row); int32_t& x : row) x = powers[peak - x];
      normalize(row);
    }
    return {y};
  };
}

Kernel softmax_of_bytes(double scale, const Saturation& saturate) {
  const Multiplier to_q5 = Multiplier::of(std::min(std::ldexp(scale, 26), double{INT32_MAX}));
  std::vector<int32_t> powers(256);
  for (int32_t distance = 0; distance < 256 && distance <= std::ldexp(31, 26 - to_q5.exponent); ++distance)
    powers[distance] = exp_of_negative(to_q5(-distance));
  return by_rows(std::move(powers), [saturate](std::span<int32_t> row) {
    uint64_t sum = 0;  // Q12.19
    for (const int32_t power : row) sum += shifted_right(power, 12);
    const auto width = static_cast<int>(std::bit_width(sum));
    const int32_t factor = reciprocal_of_one_plus(static_cast<int32_t>(sum << (64 - width) >> 32 & INT32_MAX));
    for (int32_t& x : row) x = saturate(width > 28 ? 0 : shifted_right(high_product(factor, x), width + 3));
  });
}

Kernel softmax_of_words(double scale) {
  constexpr double span = 65535;
  const InterpolatedTable exp(double{static_cast<float>(10 / span)}, INT16_MAX, double{static_cast<float>(2 / span)},
                              std::function([](double x) { return std::exp(x); }));
  const InterpolatedTable reciprocal(double{static_cast<float>(1 / span)}, INT16_MIN,
                                     double{static_cast<float>(2 / span)},
                                     std::function([](double x) { return 1 / (1 + x); }));
  const Multiplier to_table = Multiplier::of(scale / (10 / span));
  std::vector<int32_t> powers(1 << 16, exp(INT16_MIN));
  for (int32_t distance = 0; distance < 1 << 16 && distance * scale < 11; ++distance)
    powers[distance] = exp(std::max(to_table(-distance) + INT16_MAX, INT16_MIN));
  return by_rows(std::move(powers), [reciprocal](std::span<int32_t> row) {
    uint64_t sum = 0;  // Q16.15
    for (const int32_t power : row) sum += power;
    const auto width = static_cast<int>(std::bit_width(sum));
    const auto mantissa = static_cast<int32_t>(((sum << (64 - width) >> 33) + (1 << 13)) >> 14);
    const int64_t factor = reciprocal(std::min(mantissa - (3 << 15), INT16_MAX));
    for (int32_t& x : row)
      x = std::min(static_cast<int32_t>((x * factor + (int64_t{1} << (width - 2))) >> (width - 1)), INT16_MAX);
  });
}

}  // namespace

Kernel softmax(const Node& node) {
  const Type &input = node.inputs[0]->type, &result = node.output()->type;
  const Quantization fixed_range = fixed_quantization(node.op, result.dtype);
  const float beta = node.attributes[attr::beta];
  if (!(beta > 0) || result.quantization->scales != fixed_range.scales ||
      result.quantization->zero_points != fixed_range.zero_points)
    return {};
  return result.dtype == DType::I16 ? softmax_of_words(scale_of(input) * beta)
                                    : softmax_of_bytes(double{scale_of(input)} * beta, saturation_of(node));
}

}  // namespace circlet::integer
