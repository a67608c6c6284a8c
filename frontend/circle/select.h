#pragma once

#include "frontend/import_options.h"
#include "ir/model.h"

namespace circlet::circle_reader {

/// Cuts the main graph and fixes its sizes, as the options ask. New sizes are inferred through it and folded.
void select_part(Model& model, const ImportOptions& options);

}  // namespace circlet::circle_reader
