#pragma once

#include "data/data_sets.h"
#include "ir/metadata/states.h"
#include "quantize/recipe.h"

namespace circlet::quantizer {

/// Samples for any step of a fixed-size decoder, from the first few of `texts`, which are samples for the `exported`
/// one. That fills the caches, so a step can be observed anywhere in a text without running those before it.
SampleSource step_samples(const Model& exported, const States& states, const SampleSource& texts, const Recipe& recipe,
                          const Host& host = {});

}  // namespace circlet::quantizer
