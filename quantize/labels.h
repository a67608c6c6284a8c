#pragma once

// A few samples say little about a label, and much about the scores that it is picked from. So the quantizer judges
// those.

#include "ir/model.h"

namespace circlet::quantizer {

/// The operand of the ARG_MAX or ARG_MIN that gives this tensor, which may have been moved or cast since. Otherwise
/// null.
const Value* scores_behind(const Value& label);

/// The outputs of a graph, with scores in the place of each label.
std::vector<Output> with_scores_for_labels(const std::vector<Output>& outputs);

}  // namespace circlet::quantizer
