#pragma once

#include "passes/engine/pass.h"

namespace circlet {

/// Gives the scale 1 to each input of narrow integers that is only moved and then cast to a quantized type, if the
/// target would leave that CAST to the CPU. The input keeps its type and its codes.
bool scale_whole_number_inputs(Model& model, PassContext& context);

}  // namespace circlet
