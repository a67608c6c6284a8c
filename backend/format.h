#pragma once

#include "ir/model.h"

namespace circlet {

/// Chooses whether write.h writes the model as Circle or as TFLite. A model that becomes TFLite gets a signature if it
/// has none. Throws Unsupported, with the node or the tensor, for what only Circle can hold.
void set_file_format(Model& model, Format format);

/// The first version of its TFLite operator that can compute the node. Runtimes and delegates go by it, to refuse
/// what they would otherwise misread.
int32_t tflite_version_of(const Node& node);

}  // namespace circlet
