#pragma once

#include "frontend/import_options.h"
#include "ir/model.h"

namespace circlet::circle_reader {

/// Cuts the main graph and specializes its shapes, as the options ask. New dimensions are propagated and folded.
void select_part(Model& model, const ImportOptions& options);

}  // namespace circlet::circle_reader
