#pragma once

#include "passes/engine/pass.h"

namespace circlet {

/// Gives the scale 1 to each input of narrow integers that is only moved and then cast to real numbers, if the target
/// lacks that CAST or would leave a quantized one to the CPU. The input keeps its type and its codes.
bool scale_whole_number_inputs(Model& model, PassContext& context);

}  // namespace circlet
