#include "compare/metrics/metrics.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <span>

namespace circlet {
namespace {

/// How large the finite elements of a tensor are. Neither measure is 0, so both can divide.
struct Scale {
  double magnitude = 1;
  double range = 1;
};

template <class T>
Scale scale_of(std::span<const T> values) {
  double low = INFINITY, high = -INFINITY;
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    low = std::min(low, value);
    high = std::max(high, value);
  }
  const double magnitude = std::max(-low, high);
  if (magnitude <= 0) return {};
  return {magnitude, high > low ? high - low : magnitude};
}

template <class T>
double worst_error(std::span<const T> expected, std::span<const T> actual) {
  double worst = 0;
  for (size_t i = 0; i < expected.size(); ++i) worst = std::max(worst, element_error(expected[i], actual[i]));
  return worst;
}

template <class T>
double cosine_between(std::span<const T> a, std::span<const T> b) {
  double ab = 0, aa = 0, bb = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    const double x = a[i], y = b[i];
    if (!std::isfinite(x) || !std::isfinite(y)) continue;
    ab += x * y;
    aa += x * x;
    bb += y * y;
  }
  if (aa == 0 || bb == 0) return aa == bb ? 1 : 0;
  return ab / std::sqrt(aa) / std::sqrt(bb);
}

}  // namespace

double element_error(double expected, double actual) {
  const double error = std::abs(expected - actual);
  if (!std::isnan(error)) return error;
  return expected == actual || (std::isnan(expected) && std::isnan(actual)) ? 0 : INFINITY;
}

Metrics measure(const Tensor& expected, const Tensor& actual) {
  const auto of_elements = [](auto a, auto b) -> Metrics {
    const Scale scale = scale_of(a);
    const double error = worst_error(a, b);
    return {error, error / scale.magnitude, error / scale.range, cosine_between(a, b)};
  };
  return on_elements(of_elements, expected, actual);
}

Metrics worst_of(const Metrics& a, const Metrics& b) {
  return {std::max(a.absolute, b.absolute), std::max(a.relative, b.relative), std::max(a.peir, b.peir),
          std::min(a.cosine, b.cosine)};
}

double distance(const Tensor& expected, const Tensor& actual) {
  if (is_float(expected.dtype()))
    return on_elements([](auto a, auto b) { return worst_error(a, b); }, expected, actual);
  const Ints a = expected.to_ints(), b = actual.to_ints();
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0, std::plus(), std::not_equal_to());
}

bool is_finite(const Tensor& tensor) {
  return on_elements([](auto values) { return std::ranges::all_of(values, [](auto x) { return std::isfinite(x); }); },
                     tensor);
}

}  // namespace circlet
