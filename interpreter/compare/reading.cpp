#include "interpreter/compare/reading.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "ir/formulas.h"

namespace circlet {
namespace {

/// All the orders of six axes.
constexpr size_t most_orders = 720;
/// A score below this is masked out, and says nothing of the size of the others.
constexpr double masked_score = -5000;

Ints long_extents(Ints extents) {
  std::erase(extents, 1);
  return extents;
}

int64_t channel_count(const Ints& extents) { return long_extents(joined({0}, extents)).back(); }

/// One order of A's axes, in which elements are found without moving them: most orders fail on the first few.
struct AxisOrder {
  Ints order, extents, strides;

  int64_t offset(int64_t index) const {
    if (order.empty()) return index;
    int64_t sum = 0;
    for (size_t axis = extents.size(); axis-- > 0; index /= extents[axis]) sum += index % extents[axis] * strides[axis];
    return sum;
  }
};

std::vector<AxisOrder> axis_orders(const Ints& extents) {
  std::vector<AxisOrder> orders{{{}, extents, {}}};
  Ints order = iota(0, std::ssize(extents));
  while (std::ranges::next_permutation(order).found && orders.size() < most_orders) {
    orders.push_back({order, pick(extents, order), pick(strides_of(extents), order)});
  }
  return orders;
}

class ReadingSearch {
 public:
  ReadingSearch(const Tensor& a, const Tensor& b, const Tolerance& tolerance)
      : wide_a_(a.converted(DType::F64)),
        wide_b_(b.converted(DType::F64)),
        unlike_{Likeness::Unlike, a.extents(), b.extents()},
        orders_(axis_orders(long_extents(a.extents()))),
        channels_(channel_count(b.extents())),
        relative_(tolerance.relative),
        allowed_(tolerance.around(a, masked_score)) {}

  Reading run() {
    if (const auto reading = transposed()) return *reading;
    std::erase_if(orders_, [&](const AxisOrder& axes) { return axes.extents != long_extents(unlike_.extents_b); });
    if (orders_.empty() || channels_ == 0) return unlike_;
    if (const auto reading = by_channels(Likeness::Equal, &ReadingSearch::is_same_channel)) return *reading;
    // A line goes through any two points.
    if (std::ssize(b_) > 2 * channels_) {
      find_extremes();
      if (const auto reading = by_channels(Likeness::Rescaled, &ReadingSearch::is_rescaled_channel)) return *reading;
    }
    // Of orders that all fit badly, the least bad is mere chance.
    const AxisOrder nearest = std::ranges::min(orders_, {}, [&](const AxisOrder& axes) { return misfit(axes); });
    return found(Likeness::Unlike, 2 * misfit(nearest) < misfit(orders_[0]) ? nearest : orders_[0]);
  }

  double error_under(const Reading& reading) const {
    const Ints extents = long_extents(reading.extents_a);
    const AxisOrder axes{reading.order, pick(extents, reading.order), pick(strides_of(extents), reading.order)};
    double worst = 0, low = INFINITY, high = -INFINITY;
    for (int64_t i = 0; i < std::ssize(b_); ++i) {
      const int64_t at = reading.channels.empty() ? i : i - i % channels_ + reading.channels[i % channels_];
      const double a = a_[axes.offset(at)];
      if (a < masked_score && is_close(a, b_[i])) continue;
      worst = std::max(worst, element_error(a, b_[i]));
      if (std::isfinite(a)) low = std::min(low, a), high = std::max(high, a);
    }
    return worst / (high > low ? high - low : std::isfinite(high) && high != 0 ? std::abs(high) : 1);
  }

 private:
  using ChannelTest = bool (ReadingSearch::*)(const AxisOrder&, int64_t, int64_t) const;

  bool is_close(double a, double b) const {
    if (a == b || (std::isnan(a) && std::isnan(b))) return true;
    return std::abs(a - b) <= allowed_ || (a < masked_score && std::abs(1 - b / a) <= relative_);
  }

  Reading found(Likeness likeness, const AxisOrder& axes, Ints channels = {}, bool is_ambiguous = false) const {
    return {likeness, unlike_.extents_a, unlike_.extents_b, axes.order, std::move(channels), is_ambiguous};
  }

  std::optional<Reading> transposed() const {
    const auto fits = [&](const AxisOrder& axes) {
      for (int64_t i = 0; i < std::ssize(b_); ++i) {
        if (!is_close(a_[axes.offset(i)], b_[i])) return false;
      }
      return true;
    };
    const auto first = std::ranges::find_if(orders_, fits);
    if (first == orders_.end()) return std::nullopt;
    return found(Likeness::Equal, *first, {}, std::any_of(first + 1, orders_.end(), fits));
  }

  bool is_same_channel(const AxisOrder& axes, int64_t ours, int64_t theirs) const {
    for (int64_t row = 0; row < std::ssize(b_); row += channels_) {
      if (!is_close(a_[axes.offset(row + ours)], b_[row + theirs])) return false;
    }
    return true;
  }

  void find_extremes() {
    lowest_ = highest_ = Ints(channels_);
    for (int64_t i = 0; i < std::ssize(b_); ++i) {
      const int64_t channel = i % channels_;
      if (b_[i] < b_[lowest_[channel] + channel]) lowest_[channel] = i - channel;
      if (b_[i] > b_[highest_[channel] + channel]) highest_[channel] = i - channel;
    }
  }

  bool is_rescaled_channel(const AxisOrder& axes, int64_t ours, int64_t theirs) const {
    const auto a = [&](int64_t row) { return a_[axes.offset(row + ours)]; };
    const auto b = [&](int64_t row) { return b_[row + theirs]; };
    const int64_t low = lowest_[theirs], high = highest_[theirs];
    const double scale = low == high ? 0 : (a(high) - a(low)) / (b(high) - b(low));
    for (int64_t row = 0; row < std::ssize(b_); row += channels_) {
      if (!is_close(a(row), a(low) + scale * (b(row) - b(low)))) return false;
    }
    return true;
  }

  /// Gives each channel of B the first free one of A that passes `test`.
  std::optional<Reading> by_channels(Likeness likeness, ChannelTest test) const {
    for (const AxisOrder& axes : orders_) {
      Ints free = iota(0, channels_), channels;
      bool is_ambiguous = false;
      const auto fits = [&](int64_t ours) { return (this->*test)(axes, ours, std::ssize(channels)); };
      for (auto match = free.begin(); (match = std::ranges::find_if(free, fits)) != free.end(); free.erase(match)) {
        is_ambiguous = is_ambiguous || std::any_of(match + 1, free.end(), fits);
        channels.push_back(*match);
      }
      if (free.empty()) return found(likeness, axes, is_identity(channels) ? Ints() : channels, is_ambiguous);
    }
    return std::nullopt;
  }

  double misfit(const AxisOrder& axes) const {
    constexpr int64_t samples = 1021;
    double sum = 0;
    for (int64_t i = 0; i < std::ssize(b_); i += std::ssize(b_) / samples + 1) {
      const double error = std::abs(a_[axes.offset(i)] - b_[i]);
      if (std::isfinite(error)) sum += error;
    }
    return sum;
  }

  Tensor wide_a_, wide_b_;
  std::span<const double> a_ = wide_a_.as<double>(), b_ = wide_b_.as<double>();
  Reading unlike_;
  std::vector<AxisOrder> orders_;
  int64_t channels_;
  double relative_, allowed_;
  /// By channel of B, where the rows with its extremes begin.
  Ints lowest_, highest_;
};

}  // namespace

Expr Reading::to_b(Expr a) const {
  if (!order.empty()) a = transpose(reshape(a, long_extents(extents_a)), order);
  if (!channels.empty()) a = gather(reshape(a, long_extents(extents_b)), a.builder().ints(channels), -1);
  return reshape(a, extents_b);
}

Expr Reading::to_a(Expr b) const {
  if (order.empty() && channels.empty() && extents_a == extents_b) return b;
  if (!channels.empty()) b = gather(reshape(b, long_extents(extents_b)), b.builder().ints(inverse(channels)), -1);
  if (!order.empty()) b = transpose(reshape(b, pick(long_extents(extents_a), order)), inverse(order));
  return reshape(b, extents_a);
}

Reading find_reading(const Tensor& a, const Tensor& b, const Tolerance& tolerance) {
  if (a.size() == 0) return {Likeness::Equal, a.extents(), b.extents()};
  ReadingSearch search(a, b, tolerance);
  Reading reading = search.run();
  reading.error = search.error_under(reading);
  return reading;
}

}  // namespace circlet
