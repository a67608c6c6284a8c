#pragma once

#include "ir/types/tensor.h"

namespace circlet {

/// How far a tensor lies from the expected one. A NaN or an infinity is no error where both hold the same, and an
/// infinite one elsewhere.
struct Metrics {
  /// The worst error of an element.
  double absolute = 0;
  /// That error over the largest expected magnitude.
  double relative = 0;
  /// That error over the expected range: ONE's "peak error to interval ratio".
  double peir = 0;
  double cosine = 1;
};

double element_error(double expected, double actual);
/// The two have the same extents.
Metrics measure(const Tensor& expected, const Tensor& actual);
Metrics worst_of(const Metrics& a, const Metrics& b);

/// What a tolerance bounds: for floats the worst error, for other types the number of unequal elements.
double distance(const Tensor& expected, const Tensor& actual);

struct Tolerance {
  /// A fraction of the expected tensor's range, without its masks and outliers: see ErrorBound.
  double relative = 1e-4;
  double absolute = 0;
};

bool is_finite(const Tensor& tensor);

/// Calls `work` with the elements of each tensor. Those of float32, the usual case, are not copied.
template <class Work, class... Others>
auto on_elements(const Work& work, const Tensor& first, const Others&... others) {
  if (first.dtype() == DType::F32 && ((others.dtype() == DType::F32) && ...)) {
    return work(first.as<const float>(), others.template as<const float>()...);
  }
  return [&](const auto&... wide) { return work(wide.template as<const double>()...); }(
             first.converted(DType::F64), others.converted(DType::F64)...);
}

}  // namespace circlet
