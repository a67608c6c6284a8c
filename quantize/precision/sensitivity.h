#pragma once

// Measures what 8 bits cost in one part of a float model, by rounding there and nowhere else.

#include <vector>

#include "data/data_sets.h"
#include "quantize/calibration/ranges.h"
#include "quantize/precision/plan.h"

namespace circlet::quantizer {

class Sensitivity {
 public:
  /// All must outlive it.
  Sensitivity(const Model& model, const Ranges& ranges, DType narrow, const std::vector<DataSet>& probes, int threads)
      : model_(model), ranges_(ranges), narrow_(narrow), probes_(probes), threads_(threads) {}

  /// For each part, the noise that it adds to the outputs over their signal. Noise of several parts adds up.
  std::vector<double> of(const std::vector<std::vector<const Node*>>& parts, const Host& host) const;

 private:
  const Model& model_;
  const Ranges& ranges_;
  DType narrow_;
  const std::vector<DataSet>& probes_;
  int threads_;
};

}  // namespace circlet::quantizer
