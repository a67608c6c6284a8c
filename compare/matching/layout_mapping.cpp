#include "compare/matching/layout_mapping.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "compare/matching/axis_permutation.h"
#include "compare/metrics/error_bound.h"
#include "ir/build/op_builders.h"

namespace circlet {
namespace {

/// All permutations of six axes.
constexpr size_t max_permutations = 720;
/// A score below this is masked out, and says nothing of the size of the others.
constexpr double masked_score = -5000;

int64_t channel_count(const Ints& extents) { return without_unit_axes(concatenated({0}, extents)).back(); }

class MappingSearch {
 public:
  MappingSearch(const Tensor& a, const Tensor& b, const Tolerance& tolerance)
      : wide_a_(a.converted(DType::F64)),
        wide_b_(b.converted(DType::F64)),
        unlike_{MatchKind::Unlike, a.extents(), b.extents()},
        perms_(axis_permutations(a.extents(), max_permutations)),
        channels_(channel_count(b.extents())),
        bound_(a, tolerance) {}

  LayoutMapping run() {
    if (const auto mapping = transposed()) return *mapping;
    std::erase_if(perms_,
                  [&](const AxisPermutation& axes) { return axes.extents != without_unit_axes(unlike_.extents_b); });
    if (perms_.empty() || channels_ == 0) return unlike_;
    if (const auto mapping = by_channels(MatchKind::Equal, &MappingSearch::is_same_channel)) return *mapping;
    // A line goes through any two points.
    if (std::ssize(b_) > 2 * channels_) {
      find_extremes();
      if (const auto mapping = by_channels(MatchKind::Rescaled, &MappingSearch::is_rescaled_channel)) return *mapping;
    }
    // Among permutations that all fit badly, the least bad is mere chance.
    const AxisPermutation nearest =
        std::ranges::min(perms_, {}, [&](const AxisPermutation& axes) { return misfit(axes); });
    return found(MatchKind::Unlike, 2 * misfit(nearest) < misfit(perms_[0]) ? nearest : perms_[0]);
  }

  double error_under(const LayoutMapping& mapping) const {
    const AxisPermutation axes(mapping.extents_a, mapping.perm);
    double worst = 0, low = INFINITY, high = -INFINITY;
    for (int64_t i = 0; i < std::ssize(b_); ++i) {
      const int64_t at = mapping.channels.empty() ? i : i - i % channels_ + mapping.channels[i % channels_];
      const double a = a_[axes.offset(at)];
      if (a < masked_score && is_close(a, b_[i])) continue;
      worst = std::max(worst, element_error(a, b_[i]));
      if (std::isfinite(a)) low = std::min(low, a), high = std::max(high, a);
    }
    return worst / (high > low ? high - low : std::isfinite(high) && high != 0 ? std::abs(high) : 1);
  }

 private:
  using ChannelTest = bool (MappingSearch::*)(const AxisPermutation&, int64_t, int64_t) const;

  bool is_close(double a, double b) const { return element_error(a, b) <= bound_.at(a); }

  LayoutMapping found(MatchKind kind, const AxisPermutation& axes, Ints channels = {},
                      bool is_ambiguous = false) const {
    return {kind, unlike_.extents_a, unlike_.extents_b, axes.perm, std::move(channels), is_ambiguous};
  }

  std::optional<LayoutMapping> transposed() const {
    const auto fits = [&](const AxisPermutation& axes) {
      for (int64_t i = 0; i < std::ssize(b_); ++i) {
        if (!is_close(a_[axes.offset(i)], b_[i])) return false;
      }
      return true;
    };
    const auto first = std::ranges::find_if(perms_, fits);
    if (first == perms_.end()) return std::nullopt;
    return found(MatchKind::Equal, *first, {}, std::any_of(first + 1, perms_.end(), fits));
  }

  bool is_same_channel(const AxisPermutation& axes, int64_t ours, int64_t theirs) const {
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

  bool is_rescaled_channel(const AxisPermutation& axes, int64_t ours, int64_t theirs) const {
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
  std::optional<LayoutMapping> by_channels(MatchKind kind, ChannelTest test) const {
    for (const AxisPermutation& axes : perms_) {
      Ints free = iota(0, channels_), channels;
      bool is_ambiguous = false;
      const auto fits = [&](int64_t ours) { return (this->*test)(axes, ours, std::ssize(channels)); };
      for (auto match = free.begin(); (match = std::ranges::find_if(free, fits)) != free.end(); free.erase(match)) {
        is_ambiguous = is_ambiguous || std::any_of(match + 1, free.end(), fits);
        channels.push_back(*match);
      }
      if (free.empty()) return found(kind, axes, is_identity(channels) ? Ints() : channels, is_ambiguous);
    }
    return std::nullopt;
  }

  double misfit(const AxisPermutation& axes) const {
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
  LayoutMapping unlike_;
  std::vector<AxisPermutation> perms_;
  int64_t channels_;
  ErrorBound bound_;
  /// By channel of B, where the rows with its extremes begin.
  Ints lowest_, highest_;
};

}  // namespace

Expr LayoutMapping::to_b(Expr a) const {
  if (!perm.empty()) a = transpose(reshape(a, without_unit_axes(extents_a)), perm);
  if (!channels.empty()) a = gather(reshape(a, without_unit_axes(extents_b)), a.builder().ints(channels), -1);
  return reshape(a, extents_b);
}

Expr LayoutMapping::to_a(Expr b) const {
  if (perm.empty() && channels.empty() && extents_a == extents_b) return b;
  if (!channels.empty()) b = gather(reshape(b, without_unit_axes(extents_b)), b.builder().ints(inverse(channels)), -1);
  if (!perm.empty()) b = transpose(reshape(b, gathered(without_unit_axes(extents_a), perm)), inverse(perm));
  return reshape(b, extents_a);
}

LayoutMapping find_layout_mapping(const Tensor& a, const Tensor& b, const Tolerance& tolerance) {
  if (a.size() == 0) return {MatchKind::Equal, a.extents(), b.extents()};
  MappingSearch search(a, b, tolerance);
  LayoutMapping mapping = search.run();
  mapping.error = search.error_under(mapping);
  return mapping;
}

}  // namespace circlet
