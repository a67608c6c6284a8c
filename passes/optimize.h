#pragma once

#include "passes/engine/pass.h"
#include "passes/options.h"

namespace circlet {

/// Runs the passes that `options` ask for. Afterwards the model can be written.
Journal optimize(Model& model, const Options& options, const PassObserver& observer = {});

/// Makes a NORM of each normalization that is spelled out, and leaves it so.
void recognize_norms(Model& model);

}  // namespace circlet
