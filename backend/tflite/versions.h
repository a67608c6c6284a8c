#pragma once

#include "ir/graph.h"

namespace circlet {

/// The first version of its TFLite operator that can compute the node. Runtimes and delegates go by it, to refuse
/// what they would otherwise misread.
int32_t tflite_version_of(const Node& node);

}  // namespace circlet
