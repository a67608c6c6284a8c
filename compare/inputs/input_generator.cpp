#include "compare/inputs/input_generator.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace circlet {
namespace {

struct FloatKind {
  std::string_view name;
  double (*from_normal)(double);
  bool has_constant_rows = false;
};

constexpr std::array<FloatKind, InputGenerator::kinds> float_kinds{{
    {"normal", [](double z) { return z; }},
    {"tiny spread", [](double z) { return z * 1e-3; }},                         // shows a wrong epsilon
    {"large offset", [](double z) { return z + 1e3; }},                         // shows cancellation
    {"all negative", [](double z) { return -std::abs(z); }},                    // shows padding with 0
    {"constant rows", [](double z) { return z + std::copysign(1, z); }, true},  // shows a missing epsilon
}};

/// The last extent that is not 1.
int64_t row_length(const Ints& extents) {
  const auto last = std::find_if(extents.rbegin(), extents.rend(), [](int64_t extent) { return extent != 1; });
  return last == extents.rend() ? 1 : *last;
}

}  // namespace

InputGenerator::InputGenerator(int64_t seed, int64_t run) : run_(run), state_(seed) {
  state_ = bits() + run;
  state_ = bits();
}

// SplitMix64. The Mersenne Twister would take longer than the normalizations that its numbers test.
uint64_t InputGenerator::bits() {
  uint64_t z = state_ += 0x9e3779b97f4a7c15;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

std::string_view InputGenerator::kind() const { return float_kinds[run_ % kinds].name; }

// The standard library's distributions differ between platforms. Twelve uniform numbers sum to nearly a normal one,
// in exact arithmetic, and the half keeps it off 0.
double InputGenerator::normal() {
  uint64_t sum = 0;
  for (int pair = 0; pair < 6; ++pair) {
    const uint64_t two = bits();
    sum += (two >> 32) + (two & 0xffffffff);
  }
  return (static_cast<double>(sum) + 0.5) * 0x1p-32 - 6;
}

double InputGenerator::real() { return float_kinds[run_ % kinds].from_normal(normal()); }

double InputGenerator::integer(const Interval& bounds) {
  return bounds.low + static_cast<double>(bits() % static_cast<uint64_t>(bounds.high - bounds.low + 1));
}

Tensor InputGenerator::draw(DType dtype, const Ints& extents, const InputDomain& domain) {
  // A single boolean picks a branch, and each must get its turn.
  if (domain.kind == InputDomain::Kind::Mask && extents.size() < 2 && product(extents) == 1) {
    return Tensor::filled(dtype, extents, run_ % 2 == 0 ? 1 : 0);
  }
  const Tensor drawn(DType::F64, extents);
  const std::span<double> values = drawn.as<double>();
  const int64_t row = row_length(extents);
  for (int64_t i = 0; i < drawn.size(); ++i) {
    const bool is_first = i % row == 0, is_last = i % row == row - 1;
    if (domain.kind == InputDomain::Kind::Real) {
      values[i] = float_kinds[run_ % kinds].has_constant_rows && !is_first ? values[i - 1] : real();
    } else if (domain.kind == InputDomain::Kind::Mask && (is_first || is_last)) {
      values[i] = is_first ? 1 : 0;  // No row is masked whole, whichever value it is that masks.
    } else {
      values[i] = integer(domain.bounds);
    }
  }
  return drawn.converted(dtype);
}

double InputGenerator::multiple_of(const std::vector<double>& constants) {
  const auto any = [&] { return constants[bits() % constants.size()]; };
  double number = integer({1, std::exp2(integer({0, 10}))});
  for (auto factors = static_cast<int>(integer({0, 3})); factors > 0; --factors) {
    const double constant = any();
    // Mostly in the direction that makes the number larger, since a fraction would be rounded away.
    number = (std::abs(constant) >= 1) == (bits() % 4 != 0) ? number * constant : number / constant;
  }
  if (bits() % 4 == 0) number = -number;
  if (bits() % 4 == 0) number += integer({-1, 1});
  if (bits() % 4 == 0) number -= any();
  if (bits() % 4 == 0) number += any();
  return std::round(number);
}

Tensor InputGenerator::draw_multiples(DType dtype, const Ints& extents, const InputDomain& domain,
                                      const std::vector<double>& constants) {
  // Small enough for float32 to hold after a small factor. Bounds that exclude 0 or a sign avoid a hazard.
  const Interval type = whole_numbers_of(dtype);
  const Interval limits{domain.bounds.low >= 0 ? domain.bounds.low : std::max(type.low, -0x1p22),
                        std::min(type.high, 0x1p22)};
  const Tensor drawn(DType::F64, extents);
  for (double& value : drawn.as<double>()) {
    value = multiple_of(constants);
    if (!limits.contains(value)) value = integer(limits);
  }
  return drawn.converted(dtype);
}

Tensor InputGenerator::nudge(const Tensor& tensor) {
  Tensor nudged = Tensor::copy_of(tensor.dtype(), tensor.extents(), tensor.bytes());
  for (float& value : nudged.as<float>()) value = std::nextafter(value, bits() % 2 == 0 ? INFINITY : -INFINITY);
  return nudged;
}

}  // namespace circlet
