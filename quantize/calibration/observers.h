#pragma once

// What calibration remembers of a tensor. None of it grows with the number of samples.

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "ir/graph.h"
#include "ir/ops/normalization.h"
#include "quantize/recipe.h"

namespace circlet::quantizer {

/// A histogram of the magnitudes on one side of 0. It spans 32 octaves below the largest, and counts all smaller ones
/// in its lowest bin.
class Tail {
 public:
  static constexpr size_t batch = 256;

  /// It must come before `add`.
  void extend_to(float extreme);
  /// Counts those of at most a batch of elements that have that sign.
  void add(std::span<const float> elements, float sign);
  int64_t count_from(double bound) const;
  /// The squared error of clipping at `bound`, if the tail ends at `extreme`.
  double clipping_error(double bound, double extreme) const;

 private:
  static constexpr int32_t bins = 512;
  int32_t first_ = 0;
  std::vector<uint32_t> counts_;
};

/// The extremes of a tensor, and a histogram of its two tails.
class RangeObserver {
 public:
  RangeObserver() = default;
  /// For a range that is known otherwise, and is not to be clipped.
  explicit RangeObserver(const Interval& range) : extremes_(range) {}

  /// Throws if an element is not finite.
  void add(std::span<const float> elements);
  const Interval& extremes() const { return extremes_; }
  /// Whether the extremes are far larger than the elements usually get.
  bool has_outliers(const Recipe& recipe) const;
  /// The room that outliers need beyond the extremes, by how much those of the samples differ.
  double outlier_headroom(const Recipe& recipe) const;
  /// By how much the extremes would have grown if it had seen enough elements.
  double growth_to_come(const Recipe& recipe) const;
  /// Hill's estimate from the largest peaks of the samples: a peak that is n times as rare is n to this power as large.
  double tail_index() const;
  /// The range in which 8 bits leave the least squared error, of rounding and of clipping together.
  /// Elements beyond `relevant` count as if they lay at its ends.
  Interval least_error(const Interval& relevant, const Recipe& recipe) const;

 private:
  Interval extremes_{INFINITY, -INFINITY};
  double count_ = 0, nonzeros_ = 0, samples_ = 0, least_peak_ = INFINITY;
  /// The largest magnitude of each of the samples that have the largest, in falling order.
  std::array<float, 6> peaks_ = {};
  /// The negative and the positive one.
  std::array<Tail, 2> tails_;
};

/// For each index of the last axis.
struct ChannelObserver {
  std::vector<float> low, high, sums, squares;
  int64_t rows = 0;

  void add(const Tensor& tensor);
  double variance(size_t channel) const;
};

/// What a normalization computes on its way.
struct NormObserver {
  /// Of an element from its mean.
  double largest_deviation = 0;
  /// With epsilon.
  Interval variances{INFINITY, -INFINITY};

  void add(const Tensor& input, const Normalization& norm);
};

struct TensorStatistics {
  RangeObserver range;
  /// For the input and the result of a layer.
  ChannelObserver channels = {};
  /// For the input of a softmax: the lowest maximum of a row that is not masked entirely.
  std::optional<double> lowest_peak = {};
  /// And the most elements of one row that are over 10 below its maximum, where a table of exponentials ends.
  int64_t far_elements = 0;
  /// For the result of a softmax: the sums of exp(x - max(x)) that it divides by.
  std::optional<Interval> sums_of_powers = {};
  /// Whether the range is to be taken as it is, as one that ONE has recorded.
  bool is_recorded = false;
  /// Whether it comes from another tensor, and this one is yet to be observed.
  bool is_partial = false;

  void add(const Value& value, const Tensor& tensor);
};

}  // namespace circlet::quantizer
