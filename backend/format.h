#pragma once

#include "ir/model.h"

namespace circlet {

/// Chooses whether write.h writes the model as Circle or as TFLite. A model that becomes TFLite gets a signature if it
/// has none. Throws Unsupported, with the node or the tensor, for what only Circle can hold.
void set_file_format(Model& model, Format format);

}  // namespace circlet
