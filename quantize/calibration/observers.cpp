#include "quantize/calibration/observers.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <utility>

#include "ir/analysis/constants.h"

namespace circlet::quantizer {
namespace {

/// The exponent and four bits of the fraction make bins that are about 4 % wide.
constexpr int dropped_bits = 19;
constexpr size_t tail_bins = size_t{1} << (31 - dropped_bits);

size_t bin_of(float x) { return (std::bit_cast<uint32_t>(x) & INT32_MAX) >> dropped_bits; }
double middle_of(size_t bin) { return std::bit_cast<float>(static_cast<uint32_t>(2 * bin + 1) << (dropped_bits - 1)); }

/// The squared error of clipping a tail, which ends at `extreme`, at `bound`.
double clipping_error(const std::vector<uint32_t>& tail, double bound, double extreme) {
  double error = 0;
  for (size_t bin = bin_of(static_cast<float>(bound)); bin < tail.size(); ++bin) {
    if (tail[bin] > 0) error += tail[bin] * std::pow(std::max(std::min(middle_of(bin), extreme) - bound, 0.0), 2);
  }
  return error;
}

bool is_beside_a_layer(const Value& value) {
  const auto is_layer = [](const Node* node) { return node && weights_spec(node->op); };
  return is_layer(value.producer) || std::ranges::any_of(value.uses, is_layer, &Use::node);
}

/// For each element, the number of the set whose mean and variance normalize it.
std::vector<int64_t> sets_of(const Ints& extents, const Normalization& norm) {
  std::vector<int64_t> sets{0};
  for (int64_t axis = 0; axis < std::ssize(extents); ++axis) {
    const int64_t size = extents[axis];
    const int64_t parts = !contains(norm.axes, axis) ? size : axis == norm.channel_axis ? norm.groups : 1;
    Ints own = iota(0, size);
    for (int64_t& part : own) part /= size / parts;
    for (const int64_t outer : std::exchange(sets, {})) {
      for (const int64_t part : own) sets.push_back(outer * parts + part);
    }
  }
  return sets;
}

}  // namespace

void RangeObserver::add(std::span<const float> elements) {
  // Large elements are rare, so the extremes of a few neighbours hold nearly all of them.
  constexpr size_t neighbours = 8;
  int64_t nonzeros = 0;
  int32_t is_finite = 1;
  for (const float x : elements) {
    nonzeros += x != 0 ? 1 : 0;
    is_finite &= std::abs(x) <= FLT_MAX ? 1 : 0;
  }
  require(is_finite != 0, "it holds NaN or an infinity, which no integer does");
  count_ += static_cast<double>(elements.size());
  nonzeros_ += static_cast<double>(nonzeros);
  for (std::vector<uint32_t>& tail : tails_) tail.resize(tail_bins);
  float lowest = INFINITY, highest = -INFINITY;
  for (size_t first = 0; first < elements.size(); first += neighbours) {
    float low = elements[first], high = low;
    for (const float x : elements.subspan(first, std::min(neighbours, elements.size() - first))) {
      low = std::min(low, x);
      high = std::max(high, x);
    }
    tails_[0][bin_of(low)] += low < 0 ? 1 : 0;
    tails_[1][bin_of(high)] += high > 0 ? 1 : 0;
    lowest = std::min(lowest, low);
    highest = std::max(highest, high);
  }
  extremes_ = hull(extremes_, {lowest, highest});
  least_peak_ = std::min<double>(least_peak_, std::max(-lowest, highest));
  ++samples_;
  peaks_.back() = std::max({peaks_.back(), -lowest, highest});
  std::ranges::sort(peaks_, std::greater());
}

double RangeObserver::tail_index() const {
  if (peaks_.back() == 0) return 0;
  double sum = 0;
  for (const double peak : peaks_) sum += std::log(peak / peaks_.back());
  return sum / static_cast<double>(peaks_.size() - 1);
}

bool RangeObserver::has_outliers(const Recipe& recipe) const {
  const size_t usual = bin_of(static_cast<float>(extremes_.magnitude() / recipe.ranges.outlier_ratio));
  int64_t balance = 0;
  for (const std::vector<uint32_t>& tail : tails_) {
    for (size_t bin = 0; bin < tail.size(); ++bin) balance += bin < usual ? int64_t{tail[bin]} : -int64_t{tail[bin]};
  }
  return balance > 0;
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
      clipping[side][cut] = clipping_error(tails_[side], bound(side, cut), ends[side]);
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
  for (int64_t start = 0; start < tensor.size(); start += std::ssize(low), ++rows) {
    const float* const x = &tensor.as<const float>()[start];
    for (size_t c = 0; c < channels; ++c) low[c] = std::min(low[c], x[c]), high[c] = std::max(high[c], x[c]);
    for (size_t c = 0; c < channels; ++c) sums[c] += x[c], squares[c] += x[c] * x[c];
  }
}

double ChannelObserver::variance(size_t channel) const {
  const auto count = static_cast<double>(rows);
  return std::max(squares[channel] / count - std::pow(sums[channel] / count, 2), 0.0);
}

void NormObserver::add(const Tensor& input, const Normalization& norm) {
  const std::vector<int64_t> sets = sets_of(input.extents(), norm);
  const std::span<const float> x = input.as<const float>();
  std::vector<double> means(sets.back() + 1), squares(means);
  const double length = static_cast<double>(x.size()) / static_cast<double>(means.size());
  for (size_t i = 0; norm.centred && i < x.size(); ++i) means[sets[i]] += x[i] / length;
  for (size_t i = 0; i < x.size(); ++i) {
    const double deviation = x[i] - means[sets[i]];
    largest_deviation = std::max(largest_deviation, std::abs(deviation));
    squares[sets[i]] += deviation * deviation;
  }
  const auto [least, most] = std::ranges::minmax(squares);
  variances = hull(variances, {least / length + norm.epsilon, most / length + norm.epsilon});
}

void TensorStatistics::add(const Value& value, const Tensor& tensor) {
  if (tensor.size() == 0) return;
  const std::span<const float> elements = tensor.as<const float>();
  in_context([&] { return "tensor " + quote(value.name); }, [&] { range.add(elements); });
  if (is_beside_a_layer(value) && tensor.rank() > 0 && value.type.shape.back().is_static()) channels.add(tensor);
  if (std::ranges::none_of(value.uses, [](const Use& use) { return use.node->op == Op::Softmax; })) return;
  const auto length = static_cast<size_t>(tensor.extents().back());
  for (size_t start = 0; start < elements.size(); start += length) {
    const std::span<const float> row = elements.subspan(start, length);
    const double peak = std::ranges::max(row);
    far_elements = std::max(far_elements, std::ranges::count_if(row, [&](float x) { return x < peak - 10; }));
    if (peak > mildest_mask / 2) lowest_peak = std::min(peak, lowest_peak.value_or(peak));
  }
}

}  // namespace circlet::quantizer
