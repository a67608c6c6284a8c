#include "interpreter/compare/metrics.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

namespace circlet {
namespace {

/// How large the finite elements of a tensor are. Neither measure is 0, so both can divide.
struct Scale {
  double magnitude = 1;
  double range = 1;
};

Scale scale_of(const std::vector<double>& values) {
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

double worst_error(const std::vector<double>& expected, const std::vector<double>& actual) {
  return std::inner_product(expected.begin(), expected.end(), actual.begin(), 0.0, std::ranges::max, element_error);
}

double cosine_between(const std::vector<double>& a, const std::vector<double>& b) {
  double ab = 0, aa = 0, bb = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (!std::isfinite(a[i]) || !std::isfinite(b[i])) continue;
    ab += a[i] * b[i];
    aa += a[i] * a[i];
    bb += b[i] * b[i];
  }
  if (aa == 0 || bb == 0) return aa == bb ? 1 : 0;
  return ab / std::sqrt(aa) / std::sqrt(bb);
}

/// The error, relative to the magnitude, of eight roundings to a 16-bit float: more than the default tolerance.
double coarseness(DType dtype) {
  if (dtype == DType::F16) return 0x1p-8;
  return dtype == DType::BF16 ? 0x1p-5 : 0;
}

}  // namespace

double element_error(double expected, double actual) {
  if (expected == actual || (std::isnan(expected) && std::isnan(actual))) return 0;
  return std::isnan(expected - actual) ? INFINITY : std::abs(expected - actual);
}

Metrics measure(const Tensor& expected, const Tensor& actual) {
  const std::vector<double> a = expected.to_doubles(), b = actual.to_doubles();
  const Scale scale = scale_of(a);
  const double error = worst_error(a, b);
  return {error, error / scale.magnitude, error / scale.range, cosine_between(a, b)};
}

Metrics worst_of(const Metrics& a, const Metrics& b) {
  return {std::max(a.absolute, b.absolute), std::max(a.relative, b.relative), std::max(a.peir, b.peir),
          std::min(a.cosine, b.cosine)};
}

double distance(const Tensor& expected, const Tensor& actual) {
  if (is_float(expected.dtype())) return worst_error(expected.to_doubles(), actual.to_doubles());
  const Ints a = expected.to_ints(), b = actual.to_ints();
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0, std::plus(), std::not_equal_to());
}

double Tolerance::around(const Tensor& expected) const {
  if (!is_float(expected.dtype())) return 0;
  const Scale scale = scale_of(expected.to_doubles());
  // The range of a nearly constant tensor would ask for more digits than float32 has.
  const double range = std::max(scale.range, scale.magnitude / 100);
  return absolute + std::max(relative * range, coarseness(expected.dtype()) * scale.magnitude);
}

bool is_finite(const Tensor& tensor) {
  return std::ranges::all_of(tensor.to_doubles(), [](double value) { return std::isfinite(value); });
}

}  // namespace circlet
