#pragma once

// To run each rounding to the end of a model would take quadratic time. So where that is too dear, most stop at a
// horizon, and the noise that waits there counts as much as it does for the nearest probes, which go on to the outputs.

#include <optional>

#include "quantize/calibration/replay.h"
#include "quantize/recipe.h"

namespace circlet::quantizer {

class Horizons {
 public:
  static constexpr size_t none = SIZE_MAX;

  /// Neighbouring roundings, which share one window of a `Recording` and one probe.
  struct Stretch {
    size_t first, last;
    std::vector<size_t> roundings = {};
    std::optional<size_t> probe = {};
  };

  /// For roundings that change these nodes.
  Horizons(const std::vector<std::vector<const Node*>>& changes, const Schedule& schedule, size_t available_samples,
           const Recipe::Trials& recipe);

  size_t of(size_t rounding) const { return horizons_[rounding]; }
  /// Adds to each noise what lies beyond its horizon.
  void extrapolate(const std::vector<double>& waiting, std::vector<double>& noises) const;

  /// In the order of the graph.
  std::vector<Stretch> stretches;
  /// How many can be afforded.
  size_t samples = 0;

 private:
  std::vector<size_t> horizons_;
};

}  // namespace circlet::quantizer
