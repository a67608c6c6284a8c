#include "quantize/precision/horizons.h"

#include <algorithm>

#include "ir/analysis/cost.h"

namespace circlet::quantizer {
namespace {

/// For each position, the work of all nodes before it.
std::vector<double> work_so_far(const Schedule& schedule, const Recipe::Trials& recipe) {
  std::vector<double> sums{0};
  for (size_t position = 0; position < schedule.end(); ++position) {
    const Node& node = schedule.at(position);
    double work = recipe.work_of_a_node + nominal_multiply_adds(node);
    for (const Value* result : node.outputs)
      work += recipe.work_of_an_element * static_cast<double>(nominal_bytes({DType::U8, result->type.shape}));
    sums.push_back(sums.back() + work);
  }
  return sums;
}

struct Span {
  size_t first, last, rounding;

  auto operator<=>(const Span&) const = default;
};

std::vector<Span> sorted_spans(const std::vector<std::vector<const Node*>>& changes, const Schedule& schedule) {
  std::vector<Span> spans;
  for (const std::vector<const Node*>& nodes : changes) {
    Span& span = spans.emplace_back(Span{schedule.end(), 0, spans.size()});
    for (const Node* node : nodes) {
      span.first = std::min(span.first, schedule.position_of(*node));
      span.last = std::max(span.last, schedule.position_of(*node));
    }
  }
  std::ranges::sort(spans);
  return spans;
}

size_t horizon_of(const Span& span, const Schedule& schedule, size_t reach) {
  const size_t farthest = span.last + 3 * reach;
  if (farthest >= schedule.end() || span.last - span.first > 4 * reach) return Horizons::none;
  return schedule.narrowest_cut(span.last + reach, farthest);
}

}  // namespace

Horizons::Horizons(const std::vector<std::vector<const Node*>>& changes, const Schedule& schedule,
                   size_t available_samples, const Recipe::Trials& recipe)
    : horizons_(changes.size(), none) {
  const std::vector<Span> spans = sorted_spans(changes, schedule);
  const std::vector<double> before = work_so_far(schedule, recipe);
  const auto affordable_samples = [&](double probes) {
    double work = 1 + before.back() * (1 + probes / 2);
    for (const Span& span : spans) work += before[std::min(of(span.rounding), schedule.end())] - before[span.first];
    return static_cast<size_t>(recipe.affordable_work / work);
  };
  const bool are_many = spans.size() > recipe.probes;
  const size_t count = std::min(spans.size(), recipe.probes);
  samples = affordable_samples(0);
  if (are_many && samples < available_samples) {
    for (const Span& span : spans) horizons_[span.rounding] = horizon_of(span, schedule, recipe.reach);
    samples = affordable_samples(static_cast<double>(count));
  }
  samples = std::min(std::max(samples, are_many ? 1 : recipe.least_samples), available_samples);

  for (size_t i = 0; i < spans.size(); ++i) {
    const auto [first, last, rounding] = spans[i];
    if (i * count / spans.size() == stretches.size()) stretches.push_back({first, first});
    Stretch& stretch = stretches.back();
    stretch.roundings.push_back(rounding);
    stretch.last = std::max(stretch.last, of(rounding) == none ? first : of(rounding));
  }
}

void Horizons::extrapolate(const std::vector<double>& waiting, std::vector<double>& noises) const {
  constexpr size_t nearest = 3;
  std::vector<std::pair<int64_t, double>> gains;
  for (const Stretch& stretch : stretches) {
    if (stretch.probe) gains.emplace_back(of(*stretch.probe), noises[*stretch.probe] / waiting[*stretch.probe]);
  }
  for (const Stretch& stretch : stretches) {
    for (const size_t i : stretch.roundings) {
      if (waiting[i] == 0 || stretch.probe == i || gains.empty()) continue;
      const auto here = static_cast<int64_t>(of(i));
      std::ranges::sort(gains, {}, [&](const auto& probe) { return std::pair(std::abs(probe.first - here), probe); });
      const std::span near = std::span(gains).first(std::min(nearest, gains.size()));
      std::ranges::sort(near, {}, &std::pair<int64_t, double>::second);
      noises[i] += waiting[i] * near[near.size() / 2].second;
    }
  }
}

}  // namespace circlet::quantizer
