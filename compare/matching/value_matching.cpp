#include "compare/matching/value_matching.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "compare/matching/axis_permutation.h"
#include "compare/metrics/signal_to_noise.h"
#include "interpreter/evaluate.h"

namespace circlet {
namespace {

Tensor permuted(const Tensor& x, const Ints& perm) {
  if (perm.empty()) return x;
  return evaluate(Op::Transpose, std::array{x, Tensor::of({std::ssize(perm)}, perm).converted(DType::I32)}, {})[0];
}

/// In up to that many layouts.
void add_sketches(const Value& value, const Tensor& tensor, size_t layouts, std::vector<Sketch>& sketches) {
  if (tensor.dtype() != DType::F32 || tensor.size() == 0) return;
  const std::span<const float> all = tensor.as<const float>();
  for (const AxisPermutation& axes : axis_permutations(tensor.extents(), layouts)) {
    Sketch& sketch = sketches.emplace_back(Sketch{&value, axes.perm});
    for (uint64_t i = 0; float& x : sketch.elements) {
      x = all[axes.offset(static_cast<int64_t>(++i * 0x9e3779b97f4a7c15 >> 20) % tensor.size())];
      sketch.power += double{x} * x;
    }
  }
}

/// From 0 for equal ones, over 1 for unrelated ones, to 2. It stops counting once it is clearly above `bound`.
double distance_between(const Sketch& a, const Sketch& b, double bound) {
  const double both = a.power + b.power;
  if (!std::isnormal(both)) return 1;
  double apart = 0;
  for (int64_t i = 0; i < Sketch::length && apart <= 2 * bound * both; ++i) {
    const double difference = double{a.elements[i]} - b.elements[i];
    apart += difference * difference;
  }
  return apart / both;
}

/// The first of the nearest to one of `own`. Two models compute in about the same order, so the search begins at the
/// same share of `others`, and then rules most out by their first elements.
const Sketch& nearest_to(const Sketch& sketch, const std::vector<Sketch>& own, const std::vector<Sketch>& others) {
  constexpr size_t lead = 64;
  const size_t count = others.size(), guess = (&sketch - own.data()) * count / own.size();
  std::pair<double, size_t> best{INFINITY, 0};
  for (size_t step = 0; step < count; ++step) {
    const size_t i = (guess - std::min(guess, lead) + step) % count;
    best = std::min(best, {distance_between(sketch, others[i], best.first), i});
  }
  return others[best.second];
}

/// With the scale and the shift for each channel that leave the least error.
ValueMatch fitted_by_channel(ValueMatch match, const Tensor& reference, const Tensor& candidate) {
  const Tensor aligned =
      permuted(reference.reshaped(AxisPermutation(candidate.extents(), match.perm).extents), inverse(match.perm));
  const std::span<const float> xs = candidate.as<const float>(), ys = aligned.as<const float>();
  const auto channels = static_cast<size_t>(candidate.extents().back());
  std::vector<std::array<double, 4>> sums(channels);
  for (size_t i = 0; i < xs.size();) {
    for (auto& [x, y, xx, xy] : sums)
      x += xs[i], y += ys[i], xx += double{xs[i]} * xs[i], xy += double{xs[i]} * ys[i], ++i;
  }
  const double rows = static_cast<double>(xs.size()) / static_cast<double>(channels);
  for (const auto& [x, y, xx, xy] : sums) {
    const double variance = xx - x * x / rows, scale = variance > 1e-9 * xx ? (xy - x * y / rows) / variance : 1;
    match.scales.push_back(static_cast<float>(scale));
    match.shifts.push_back(static_cast<float>((y - scale * x) / rows));
  }
  return match;
}

/// How alike they would be if no element of `candidate` had grown. Errors go both ways, but equalization only enlarges.
double likeness_unless_grown(const Tensor& reference, const Tensor& candidate) {
  const Tensor shrunk(DType::F32, reference.extents());
  std::ranges::transform(reference.as<float>(), candidate.as<float>(), shrunk.as<float>().begin(),
                         [](float x, float y) { return x * y > x * x ? x : y; });
  SignalToNoise ratio;
  ratio.add(reference, shrunk);
  return ratio.decibels();
}

}  // namespace

Tensor ValueMatch::as_reference(const Tensor& candidate_tensor, const Ints& extents) const {
  const Tensor x = Tensor::copy_of(DType::F32, without_unit_axes(candidate_tensor.extents()), candidate_tensor.bytes());
  for (int64_t start = 0; !scales.empty() && start < x.size(); start += std::ssize(scales)) {
    float* const row = &x.as<float>()[start];
    for (size_t c = 0; c < scales.size(); ++c) row[c] = row[c] * scales[c] + shifts[c];
  }
  return permuted(x, perm).reshaped(extents);
}

void ValueMatcher::add_reference(const Value& value, const Tensor& tensor) {
  add_sketches(value, tensor, 1, reference_[tensor.size()]);
}

void ValueMatcher::add_candidate(const Value& value, const Tensor& tensor) {
  constexpr size_t layouts_of_four_axes = 24;
  add_sketches(value, tensor, layouts_of_four_axes, candidate_[tensor.size()]);
}

std::vector<ValueMatch> ValueMatcher::nearest_pairs() const {
  std::vector<ValueMatch> pairs;
  for (const auto& [size, ours] : reference_) {
    const auto theirs = candidate_.find(size);
    if (theirs == candidate_.end() || theirs->second.empty()) continue;
    for (const Sketch& sketch : ours) {
      const Sketch& other = nearest_to(sketch, ours, theirs->second);
      if (&nearest_to(other, theirs->second, ours) == &sketch) pairs.push_back({sketch.value, other.value, other.perm});
    }
  }
  return pairs;
}

std::optional<ValueMatch> confirmed(ValueMatch match, const Tensor& reference, const Tensor& candidate) {
  constexpr double least_likeness = 3, least_gain_of_a_fit = 10, sure_likeness = 30;
  constexpr int64_t min_rows_of_a_fit = 16;
  const auto likeness = [&](const ValueMatch& each) {
    SignalToNoise ratio;
    ratio.add(reference, each.as_reference(candidate, reference.extents()));
    return ratio.decibels();
  };
  const double plain = likeness(match);
  if (candidate.rank() > 0 && candidate.size() >= min_rows_of_a_fit * candidate.extents().back()) {
    ValueMatch fitted = fitted_by_channel(match, reference, candidate);
    if (likeness(fitted) > std::max(plain + least_gain_of_a_fit, least_likeness)) return fitted;
  } else if (candidate.size() >= min_rows_of_a_fit / 2 && plain < sure_likeness &&
             likeness_unless_grown(reference, match.as_reference(candidate, reference.extents())) >
                 plain + least_gain_of_a_fit) {
    return std::nullopt;
  }
  return plain > least_likeness ? std::optional(std::move(match)) : std::nullopt;
}

}  // namespace circlet
