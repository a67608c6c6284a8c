#include "compare/inputs/safe_bounds.h"

#include <algorithm>
#include <utility>

namespace circlet {
namespace {

/// Each move costs a pass over the slice, so all further inputs move together with the last of these.
constexpr size_t max_input_groups = 16;

/// Each input of a slice starts as its safest single number, and then all grow in turn while that adds no hazard.
class BoundsSearch {
 public:
  BoundsSearch(const std::vector<InputDomain>& domains, const HazardSlice& slice, HazardAnalysis analysis)
      : analysis_(std::move(analysis)) {
    for (const size_t input : slice.inputs) {
      if (domains[input].kind == InputDomain::Kind::Integer) {
        if (groups_.size() < max_input_groups) groups_.emplace_back();
        groups_.back().push_back(limits_.size());
      }
      limits_.push_back(domains[input].bounds);
    }
  }

  std::vector<Interval> run() {
    if (groups_.empty() || analysis_.count_hazards(limits_) == 0) return limits_;
    bounds_ = limits_;
    for (const Group& group : groups_) bounds_ = started_at(0, group);
    hazards_ = analysis_.count_hazards(bounds_);
    std::vector<End> ends;
    for (const Group& group : groups_) {
      choose_start(group);
      ends.push_back({&group, &Interval::high});
      ends.push_back({&group, &Interval::low});
    }
    while (!ends.empty()) {
      for (End& end : ends) grow(end);
      std::erase_if(ends, [](const End& end) { return end.step < 1; });
    }
    return bounds_;
  }

 private:
  using Group = std::vector<size_t>;
  struct End {
    const Group* group;
    double Interval::* side;
    double step = 1;
  };

  std::vector<Interval> started_at(double start, const Group& group) const {
    std::vector<Interval> bounds = bounds_;
    for (const size_t i : group) bounds[i].low = bounds[i].high = std::clamp(start, limits_[i].low, limits_[i].high);
    return bounds;
  }

  void choose_start(const Group& group) {
    for (int64_t start = 1; hazards_ > 0; start *= 2) {
      const auto number = static_cast<double>(start);
      if (std::ranges::none_of(group, [&](size_t i) { return limits_[i].contains(number); })) return;
      accept(started_at(number, group), hazards_ - 1);
    }
  }

  void grow(End& end) {
    std::vector<Interval> bounds = bounds_;
    bool has_moved = false;
    for (const size_t i : *end.group) {
      const double before = bounds[i].*end.side;
      bounds[i].*end.side = std::clamp(limits_[i].*end.side, before - end.step, before + end.step);
      has_moved |= bounds[i].*end.side != before;
    }
    if (!has_moved) end.step = 0;
    if (has_moved) end.step *= accept(std::move(bounds), hazards_) ? 2 : 0.5;
  }

  bool accept(std::vector<Interval> bounds, int64_t max_hazards) {
    const int64_t hazards = analysis_.count_hazards(bounds);
    if (hazards > max_hazards) return false;
    bounds_ = std::move(bounds);
    hazards_ = hazards;
    return true;
  }

  HazardAnalysis analysis_;
  /// Positions among the slice's inputs, as in the two lists of intervals.
  std::vector<Group> groups_;
  std::vector<Interval> limits_, bounds_;
  int64_t hazards_ = 0;
};

}  // namespace

void avoid_hazards(std::vector<InputDomain>& domains, const Graph& graph, const DimBindings& dims) {
  for (const HazardSlice& slice : hazard_slices(graph, dims)) {
    const std::vector<Interval> bounds = BoundsSearch(domains, slice, {graph, slice, dims}).run();
    for (size_t i = 0; i < bounds.size(); ++i) domains[slice.inputs[i]].bounds = bounds[i];
  }
}

}  // namespace circlet
