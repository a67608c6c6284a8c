#include "compare/metrics/signal_to_noise.h"

#include <algorithm>
#include <cmath>

namespace circlet {

void SignalToNoise::add(std::span<const float> exact, std::span<const float> actual) {
  double power = 0, error = 0;
  for (size_t i = 0; i < exact.size(); ++i) {
    const double x = exact[i], difference = x - actual[i];
    if (std::isinf(x) && x == actual[i]) continue;
    power += x * x;
    error += difference * difference;
  }
  signal += power;
  noise += error;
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
