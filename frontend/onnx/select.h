#pragma once

#include "frontend/import_options.h"
#include "frontend/onnx/proto/source.h"

namespace circlet::from_onnx {

/// Imports the model as it stands, and returns the type of its first output.
using TypeOfOutput = std::function<Type(const SourceModel&)>;

/// Cuts the main graph and specializes the shapes of its inputs, as the options ask.
void select_part(SourceModel& model, const ImportOptions& options, const TypeOfOutput& type_of_output);

}  // namespace circlet::from_onnx
