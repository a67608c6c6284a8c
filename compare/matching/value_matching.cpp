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

/// Some elements of a transposed tensor, from positions that depend only on its size.
struct Sketch {
  static constexpr int64_t length = 256;
  const Value* value;
  Ints perm;
  double power = 0;
  std::array<float, length> elements = {};

  Sketch(const Value* owner, const Tensor& tensor, const AxisPermutation& axes) : value(owner), perm(axes.perm) {
    for (uint64_t i = 0; i < length; ++i)
      elements[i] =
          tensor.as<float>()[axes.offset(static_cast<int64_t>((i + 1) * 0x9e3779b97f4a7c15 >> 20) % tensor.size())];
    for (const double x : elements) power += x * x;
  }

  /// From 0 for equal ones, over 1 for unrelated ones, to 2. It stops counting once it is clearly above `bound`.
  double distance_to(const Sketch& other, double bound = INFINITY) const {
    const double both = power + other.power;
    if (!std::isnormal(both)) return 1;
    double apart = 0;
    for (int64_t i = 0; i < length && apart <= 2 * bound * both; ++i) {
      const double difference = double{elements[i]} - other.elements[i];
      apart += difference * difference;
    }
    return apart / both;
  }
};

/// Of each tensor in up to that many layouts: by the number of elements, in the order of the values.
std::map<int64_t, std::vector<Sketch>> sketches_of(const TensorTrace& trace, size_t layouts) {
  std::map<size_t, const Value*> ordered;
  for (const auto& [value, tensor] : trace) ordered[value->id] = value;
  std::map<int64_t, std::vector<Sketch>> sketches;
  for (const auto& [id, value] : ordered) {
    const Tensor& tensor = trace.at(value);
    if (tensor.dtype() != DType::F32 || tensor.size() == 0) continue;
    for (const AxisPermutation& axes : axis_permutations(tensor.extents(), layouts))
      sketches[tensor.size()].emplace_back(value, tensor, axes);
  }
  return sketches;
}

/// The first of the nearest to one of `own`. Two models compute in about the same order, so the search begins at the
/// same share of `others`, and then rules most out by their first elements.
const Sketch& nearest_to(const Sketch& sketch, const std::vector<Sketch>& own, const std::vector<Sketch>& others) {
  constexpr size_t lead = 64;
  const size_t count = others.size(), guess = (&sketch - own.data()) * count / own.size();
  std::pair<double, size_t> best{INFINITY, 0};
  for (size_t step = 0; step < count; ++step) {
    const size_t i = (guess - std::min(guess, lead) + step) % count;
    best = std::min(best, {sketch.distance_to(others[i], best.first), i});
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
  for (size_t i = 0; i < xs.size(); ++i) {
    auto& [x, y, xx, xy] = sums[i % channels];
    x += xs[i], y += ys[i], xx += double{xs[i]} * xs[i], xy += double{xs[i]} * ys[i];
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

std::vector<ValueMatch> match_by_values(const TensorTrace& reference, const TensorTrace& candidate) {
  constexpr double least_likeness = 3, least_gain_of_a_fit = 10, sure_likeness = 30;
  constexpr int64_t min_rows_of_a_fit = 16;
  constexpr size_t layouts_of_four_axes = 24;
  auto theirs = sketches_of(candidate, layouts_of_four_axes);
  std::vector<ValueMatch> matches;
  for (const auto& [size, ours] : sketches_of(reference, 1)) {
    for (const Sketch& sketch : theirs[size].empty() ? std::span<const Sketch>() : ours) {
      const Sketch& other = nearest_to(sketch, ours, theirs[size]);
      if (&nearest_to(other, theirs[size], ours) != &sketch) continue;
      const Tensor &a = reference.at(sketch.value), &b = candidate.at(other.value);
      const auto likeness = [&](const ValueMatch& match) {
        SignalToNoise ratio;
        ratio.add(a, match.as_reference(b, a.extents()));
        return ratio.decibels();
      };
      ValueMatch match{sketch.value, other.value, other.perm};
      if (b.rank() > 0 && size >= min_rows_of_a_fit * b.extents().back()) {
        const ValueMatch fitted = fitted_by_channel(match, a, b);
        if (likeness(fitted) > likeness(match) + least_gain_of_a_fit) match = fitted;
      } else if (size >= min_rows_of_a_fit / 2 &&
                 likeness_unless_grown(a, match.as_reference(b, a.extents())) > likeness(match) + least_gain_of_a_fit &&
                 likeness(match) < sure_likeness) {
        continue;
      }
      if (likeness(match) > least_likeness) matches.push_back(std::move(match));
    }
  }
  return matches;
}

}  // namespace circlet
