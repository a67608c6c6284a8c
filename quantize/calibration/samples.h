#pragma once

#include <string>
#include <vector>

#include "data/data_sets.h"
#include "interpreter/interpreter.h"

namespace circlet::quantizer {

/// The calibration data. It is read anew for each pass, so memory does not grow with the number of samples.
class Samples {
 public:
  /// Sees each input of the main graph, and each result of its nodes.
  using Visitor = std::function<void(const Value&, const Tensor&)>;

  Samples(SampleSource source, int threads, const Host& host)
      : source_(std::move(source)), threads_(threads), host_(host) {}

  /// Runs the model on each sample. An error names the sample.
  void run(const Model& model, std::string_view task, const Visitor& visit);

  /// A few samples from all over the data, for what is too slow to measure on all. The first pass keeps them.
  const std::vector<DataSet>& probes() const { return probes_; }
  int threads() const { return threads_; }

 private:
  SampleSource source_;
  int threads_;
  const Host& host_;
  std::vector<DataSet> probes_;
};

}  // namespace circlet::quantizer
