#pragma once

#include "passes/engine/pass.h"

namespace circlet {

/// Replaces the huge negative constants that only reach a softmax by the option `mask_value`, and says so in a notice.
/// It is lossy: a row that is masked entirely gets other weights.
bool replace_masks(Model& model, PassContext& context);
/// The same for any value, and with no notice. Returns whether there were any.
bool replace_masks_by(double mask_value, Graph& graph);

}  // namespace circlet
