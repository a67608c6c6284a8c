#pragma once

#include "data/data_sets.h"
#include "ir/model.h"

namespace circlet::driver {

/// Samples for an encoder and its decoder in one graph, from those that hold only the encoder's inputs and a whole
/// text. The float encoder gives the decoder's other inputs, and the caches are empty.
SampleSource completed_samples(const Model& both, const SampleSource& given);

}  // namespace circlet::driver
