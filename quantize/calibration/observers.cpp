#include "quantize/calibration/observers.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "interpreter/fast/simd/simd.h"
#include "interpreter/reference/strided.h"
#include "ir/analysis/constants.h"

namespace circlet::quantizer {
namespace {

/// The exponent and four bits of the fraction make bins that are about 4 % wide.
constexpr int dropped_bits = 19;

int32_t bin_of(float x) { return (std::bit_cast<int32_t>(x) & INT32_MAX) >> dropped_bits; }
double middle_of(int32_t bin) { return std::bit_cast<float>((2 * bin + 1) << (dropped_bits - 1)); }

bool is_beside_a_layer(const Value& value) {
  const auto is_layer = [](const Node* node) { return node && weights_spec(node->op); };
  return is_layer(value.producer) || std::ranges::any_of(value.uses, is_layer, &Use::node);
}

/// A row for each set of elements that share a mean and a variance.
Tensor rows_of_sets(const Tensor& input, const Normalization& norm) {
  Ints extents, kept, reduced;
  const auto add_axis = [&](Ints& axes, int64_t extent) {
    axes.push_back(std::ssize(extents)), extents.push_back(extent);
  };
  for (int64_t axis = 0; const int64_t size : input.extents()) {
    const int64_t sets = !contains(norm.axes, axis) ? size : axis == norm.channel_axis ? norm.groups : 1;
    if (sets > 1) add_axis(kept, sets);
    if (size > sets) add_axis(reduced, size / sets);
    ++axis;
  }
  const Ints perm = concatenated(kept, reduced),
             rows{product(gathered(extents, kept)), product(gathered(extents, reduced))};
  if (std::ranges::is_sorted(perm)) return input.reshaped(rows);
  Tensor moved(DType::F32, rows);
  reference::permute(input, extents, perm, moved);
  return moved;
}

/// Along the last axis.
void for_each_row(const Tensor& tensor, const std::function<void(std::span<const float>)>& visit) {
  const std::span<const float> elements = tensor.as<const float>();
  const auto length = static_cast<size_t>(tensor.extents().back());
  for (size_t start = 0; start < elements.size(); start += length) visit(elements.subspan(start, length));
}

}  // namespace

void Tail::extend_to(float extreme) {
  counts_.resize(bins + 1);
  const int32_t first = bin_of(extreme) + 1 - bins;
  if (extreme <= 0 || first <= first_) return;
  const auto lowest = counts_.begin() + std::min(first - first_, bins - 1);
  *lowest = std::accumulate(counts_.begin(), lowest + 1, uint32_t{0});
  counts_.erase(counts_.begin(), lowest);
  counts_.resize(bins + 1);
  first_ = first;
}

void Tail::add(std::span<const float> elements, float sign) {
  // The bins are found in a loop of their own, which is vectorized. Those of the other sign go past the end.
  std::array<int16_t, batch> found{};
  std::ranges::transform(elements, found.begin(), [sign, first = first_](float x) {
    const int32_t bin = std::min(std::max(bin_of(x) - first, 0), bins - 1);
    return static_cast<int16_t>(x * sign > 0 ? bin : bins);
  });
  for (const int16_t bin : std::span(found).first(elements.size())) ++counts_[bin];
  counts_[bins] = 0;
}

int64_t Tail::count_from(double bound) const {
  const int32_t start = std::clamp(bin_of(static_cast<float>(bound)) - first_, 0, static_cast<int32_t>(counts_.size()));
  return std::accumulate(counts_.begin() + start, counts_.end(), int64_t{0});
}

double Tail::clipping_error(double bound, double extreme) const {
  double error = 0;
  for (int32_t i = std::max(bin_of(static_cast<float>(bound)) - first_, 0); i < std::ssize(counts_); ++i) {
    if (counts_[i] > 0)
      error += counts_[i] * std::pow(std::max(std::min(middle_of(first_ + i), extreme) - bound, 0.0), 2);
  }
  return error;
}

void RangeObserver::add(std::span<const float> elements) {
  const fast::Summary all = fast::summary_of(elements);
  require(std::isfinite(all.low) && std::isfinite(all.high), "it holds NaN or an infinity, which no integer does");
  count_ += static_cast<double>(elements.size());
  nonzeros_ += static_cast<double>(all.nonzeros);
  extremes_ = hull(extremes_, {all.low, all.high});
  least_peak_ = std::min<double>(least_peak_, all.magnitude());
  ++samples_;
  peaks_.back() = std::max(peaks_.back(), all.magnitude());
  std::ranges::sort(peaks_, std::greater());

  // Large elements are rare, so the extremes of a few neighbours hold nearly all of them.
  constexpr size_t neighbours = fast::neighbours_in_a_group;
  std::array<float, Tail::batch> lows{}, highs{};
  tails_[0].extend_to(-all.low), tails_[1].extend_to(all.high);
  const auto count = [&](size_t groups) {
    tails_[0].add({lows.data(), groups}, -1), tails_[1].add({highs.data(), groups}, 1);
  };
  while (const size_t groups = std::min(elements.size() / neighbours, Tail::batch)) {
    fast::simd().extremes_of_groups(elements.data(), lows.data(), highs.data(), static_cast<int64_t>(groups));
    count(groups);
    elements = elements.subspan(groups * neighbours);
  }
  if (elements.empty()) return;
  lows[0] = std::ranges::min(elements), highs[0] = std::ranges::max(elements);
  count(1);
}

double RangeObserver::tail_index() const {
  if (peaks_.back() == 0) return 0;
  double sum = 0;
  for (const double peak : peaks_) sum += std::log(peak / peaks_.back());
  return sum / static_cast<double>(peaks_.size() - 1);
}

bool RangeObserver::has_outliers(const Recipe& recipe) const {
  const auto count_from = [&](double bound) { return tails_[0].count_from(bound) + tails_[1].count_from(bound); };
  return count_from(0) > 2 * count_from(extremes_.magnitude() / recipe.ranges.outlier_ratio);
}

double RangeObserver::outlier_headroom(const Recipe& recipe) const {
  const double most = recipe.ranges.outlier_headroom;
  return std::min(most, std::pow(extremes_.magnitude() / least_peak_, 2) * std::pow(most, 1 / samples_));
}

/// The extremes of n normal numbers grow as the root of log(n).
double RangeObserver::growth_to_come(const Recipe& recipe) const {
  if (count_ == 0 || count_ >= recipe.ranges.enough_elements) return 1;
  return std::sqrt(std::log(recipe.ranges.enough_elements) / std::log(std::max(count_, 10.0)));
}

Interval RangeObserver::least_error(const Interval& relevant, const Recipe& recipe) const {
  constexpr int candidates = 48, parts = 64;
  const Interval whole = clamped(hull(extremes_, {0, 0}), hull(relevant, {0, 0}));
  const std::array ends{-whole.low, whole.high};
  const auto bound = [&](size_t side, int cut) { return ends[side] * (parts - cut) / parts; };
  std::array<std::array<double, candidates>, 2> clipping{};
  for (size_t side = 0; side < 2; ++side) {
    for (int cut = 0; cut < candidates; ++cut)
      clipping[side][cut] = tails_[side].clipping_error(bound(side, cut), ends[side]);
  }
  Interval best = whole;
  double least = INFINITY;
  for (int i = 0; i < candidates; ++i) {
    for (int j = 0; j < candidates; ++j) {
      const double scale = (bound(0, i) + bound(1, j)) / UINT8_MAX;
      const double error =
          nonzeros_ * scale * scale / 12 + recipe.ranges.clipping_weight * (clipping[0][i] + clipping[1][j]);
      if (error < least) least = error, best = {-bound(0, i), bound(1, j)};
    }
  }
  return best;
}

void ChannelObserver::add(const Tensor& tensor) {
  const auto channels = static_cast<size_t>(tensor.extents().back());
  low.resize(channels), high.resize(channels), sums.resize(channels), squares.resize(channels);
  for_each_row(tensor, [&, observe = fast::simd().observe_row](std::span<const float> row) {
    observe(row.data(), low.data(), high.data(), sums.data(), squares.data(), std::ssize(row));
    ++rows;
  });
}

double ChannelObserver::variance(size_t channel) const {
  const auto count = static_cast<double>(rows);
  return std::max(squares[channel] / count - std::pow(sums[channel] / count, 2), 0.0);
}

void NormObserver::add(const Tensor& input, const Normalization& norm) {
  for_each_row(rows_of_sets(input, norm), [&](std::span<const float> set) {
    const auto length = static_cast<double>(set.size());
    const double mean = norm.centred ? fast::simd().sum_row(set.data(), std::ssize(set)) / length : 0;
    const fast::Summary extremes = fast::summary_of(set);
    largest_deviation = std::max({largest_deviation, extremes.high - mean, mean - extremes.low});
    const double variance = fast::sum_of_squares(set, static_cast<float>(mean)) / length + norm.epsilon;
    variances = hull(variances, {variance, variance});
  });
}

void TensorStatistics::add(const Value& value, const Tensor& tensor) {
  if (tensor.size() == 0) return;
  in_context([&] { return "tensor " + quote(value.name); }, [&] { range.add(tensor.as<const float>()); });
  if (is_beside_a_layer(value) && tensor.rank() > 0 && value.type.shape.back().is_static()) channels.add(tensor);
  if (value.producer && value.producer->op == Op::Softmax) {
    for_each_row(tensor, [&](std::span<const float> row) {
      const double sum = 1 / double{fast::summary_of(row).high};
      sums_of_powers = hull(sums_of_powers.value_or(Interval{sum, sum}), {sum, sum});
    });
  }
  if (std::ranges::none_of(value.uses, [](const Use& use) { return use.node->op == Op::Softmax; })) return;
  for_each_row(tensor, [&](std::span<const float> row) {
    const fast::Summary extremes = fast::summary_of(row);
    const float peak = extremes.high, far = peak - 10;
    if (extremes.low < far)
      far_elements = std::max(far_elements, std::ranges::count_if(row, [&](float x) { return x < far; }));
    if (peak > mildest_mask / 2) lowest_peak = std::min<double>(peak, lowest_peak.value_or(peak));
  });
}

}  // namespace circlet::quantizer
