#include "compare/metrics/error_bound.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

namespace circlet {
namespace {

/// An element is an outlier if it lies this many octaves above the median, or above a gap as wide.
constexpr int outlier_octaves = 5;
/// Of numbers on one scale, k lie below a gap of g octaves about once in 2^(g k) tensors. This much is no accident.
constexpr int64_t significant_gap = 12;
/// Beside a smaller peak, what is far below 1 may be only its rounding error.
constexpr double min_mask = 5000;

/// All that is below 2 shares the first octave, since a tail or a cancellation is small without being accurate.
size_t octave_of(double element) { return std::isfinite(element) && std::abs(element) >= 2 ? std::ilogb(element) : 0; }

/// A summary of some finite elements.
struct Bin {
  int64_t count = 0, nonzero = 0;
  double low = INFINITY, high = -INFINITY;

  void add(const Bin& other) {
    *this = {count + other.count, nonzero + other.nonzero, std::min(low, other.low), std::max(high, other.high)};
  }
  double magnitude() const { return nonzero > 0 ? std::max(-low, high) : 1; }
  /// The range of nearly equal elements would ask for more digits than float32 has.
  double range() const { return high > low ? std::max(high - low, magnitude() / 100) : magnitude(); }
};

template <class T>
std::vector<Bin> histogram_of(std::span<const T> elements) {
  std::vector<Bin> octaves(1);
  for (const double element : elements) {
    if (!std::isfinite(element)) continue;
    const size_t octave = octave_of(element);
    if (octave >= octaves.size()) octaves.resize(octave + 1);
    octaves[octave].add({1, element != 0 ? 1 : 0, element, element});
  }
  return octaves;
}

/// A tier is a run of octaves without a significant gap. Returns where the one after that at `first` begins.
size_t next_tier(const std::vector<Bin>& octaves, size_t first) {
  int64_t count = 0, gap = 0;
  for (size_t octave = first; octave < octaves.size(); ++octave) {
    ++gap;
    if (octaves[octave].count == 0) continue;
    if (gap >= outlier_octaves && gap * count >= significant_gap) return octave;
    count += octaves[octave].count;
    gap = 0;
  }
  return octaves.size();
}

Bin merged(std::span<const Bin> bins) {
  Bin all;
  for (const Bin& bin : bins) all.add(bin);
  return all;
}

/// Zeros are left out, because they say nothing of the scale of a sparse tensor.
size_t median_octave(std::span<const Bin> tier) {
  size_t octave = 0;
  for (int64_t left = (merged(tier).nonzero + 1) / 2; left > tier[octave].nonzero;) left -= tier[octave++].nonzero;
  return octave;
}

/// The error, relative to the magnitude, of eight roundings to a 16-bit float: more than the default tolerance.
double short_float_tolerance(DType dtype) {
  if (dtype == DType::F16) return 0x1p-8;
  return dtype == DType::BF16 ? 0x1p-5 : 0;
}

}  // namespace

ErrorBound::ErrorBound(Tensor expected, const Tolerance& tolerance, double slack) : expected_(std::move(expected)) {
  if (!is_float(expected_.dtype())) {
    by_octave_ = {slack};
    return;
  }
  const std::vector<Bin> octaves = on_elements([](auto elements) { return histogram_of(elements); }, expected_);
  const bool has_mask = merged(octaves).magnitude() >= min_mask;
  for (size_t first = 0, end = 0; first < octaves.size(); first = end) {
    end = next_tier(octaves, first);
    const Bin so_far = merged(std::span(octaves).first(end));
    const double min_scale = end < octaves.size() && !has_mask ? 1 : 0;
    const size_t median = first + median_octave(std::span(octaves).subspan(first, end - first));
    for (size_t octave = first; octave < end; ++octave) {
      const double max_scale = std::ldexp(1.0, static_cast<int>(std::max(octave + 1, median + outlier_octaves)));
      const auto limited = [&](double scale) { return std::clamp(scale, min_scale, max_scale); };
      by_octave_.push_back(slack + tolerance.absolute +
                           std::max(tolerance.relative * limited(so_far.range()),
                                    short_float_tolerance(expected_.dtype()) * limited(so_far.magnitude())));
    }
  }
}

double ErrorBound::at(double element) const { return by_octave_[std::min(octave_of(element), by_octave_.size() - 1)]; }

ErrorBound::Worst ErrorBound::worst(const Tensor& actual) const { return worst(expected_, actual); }

ErrorBound::Worst ErrorBound::worst(const Tensor& a, const Tensor& b) const {
  if (by_octave_.front() == by_octave_.back()) return {distance(a, b), by_octave_.front()};
  const auto of_elements = [&](auto expected, auto ours, auto theirs) {
    Worst found{0, by_octave_.front()};
    for (size_t i = 0; i < expected.size(); ++i) {
      const Worst here{element_error(ours[i], theirs[i]), at(expected[i])};
      if (here.error / here.allowed > found.error / found.allowed) found = here;
    }
    return found;
  };
  return on_elements(of_elements, expected_, a, b);
}

double ErrorBound::distance_at(double allowed, const Tensor& a, const Tensor& b) const {
  if (a.extents() != b.extents()) return INFINITY;
  if (a.extents() != expected_.extents()) return distance(a, b);
  const Worst found = worst(a, b);
  return found.allowed == allowed ? found.error : found.error / found.allowed * allowed;
}

}  // namespace circlet
