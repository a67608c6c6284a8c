#include "compare/metrics/signal_to_noise.h"

#include <algorithm>
#include <cmath>

#include "interpreter/fast/simd/simd.h"

namespace circlet {

void SignalToNoise::add(std::span<const float> exact, std::span<const float> actual) {
  const double power = fast::sum_of_squares(exact);
  if (std::isinf(power)) {
    for (size_t i = 0; i < exact.size(); ++i) {
      if (std::isinf(exact[i]) && exact[i] == actual[i]) continue;
      signal += std::pow(exact[i], 2), noise += std::pow(double{exact[i]} - actual[i], 2);
    }
    return;
  }
  signal += power;
  noise += fast::simd().squared_distance(exact.data(), {{actual.data(), 0}}, std::ssize(exact));
}

void SignalToNoise::add(const Tensor& exact, const Tensor& actual) {
  require(exact.extents() == actual.extents(), "it is {} instead of {}", actual.type(), exact.type());
  const Tensor a = exact.converted(DType::F32), b = actual.converted(DType::F32);
  add(a.as<const float>(), b.as<const float>());
}

double SignalToNoise::decibels() const {
  constexpr double limit = 200;
  if (noise == 0) return limit;
  return std::isfinite(noise) ? std::clamp(10 * std::log10(signal / noise), -limit, limit) : -limit;
}

}  // namespace circlet
