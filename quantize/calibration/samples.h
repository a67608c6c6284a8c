#pragma once

#include "data/data_sets.h"
#include "ir/model.h"
#include "quantize/recipe.h"

namespace circlet::quantizer {

/// Shows `visit` each sample in the types and the layout of that graph's inputs. An error names the sample.
void for_each_sample(const Model& model, const SampleSource& samples, const SampleVisitor& visit, size_t graph = 0);

struct SplitSamples {
  int64_t count = 0;
  /// Those that set the ranges.
  SampleSource calibration = {};
  /// Those that it has samples for, and that are therefore quantized. It is told for which it is asked.
  Ints graphs = {0};
  /// The others, from all over the data. If there are too few to hold any out, these are all.
  std::vector<DataSet> held_out = {};
};

/// Throws if the samples are all alike or all zero.
SplitSamples split_samples(const Model& model, const SampleSource& samples, const Recipe& recipe);

}  // namespace circlet::quantizer
