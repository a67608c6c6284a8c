#pragma once

#include "data/data_sets.h"
#include "ir/model.h"

namespace circlet::quantizer {

/// Shows `visit` each sample in the types and the layout of the model's inputs. An error names the sample.
void for_each_sample(const Model& model, const SampleSource& samples, const SampleVisitor& visit);

/// At most `count` samples from all over the data.
std::vector<DataSet> some_samples(const Model& model, const SampleSource& samples, int64_t count);

}  // namespace circlet::quantizer
