#pragma once

#include "ir/model.h"

namespace circlet {

/// Puts back together what the interpreter runs best as one kernel: normalizations, in whatever form they were
/// written, activations, and attention. The result holds internal operators, so it can be run but not written.
void fuse_for_running(Model& model);

}  // namespace circlet
