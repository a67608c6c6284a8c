#pragma once

#include "driver/options.h"
#include "frontend/model_source.h"
#include "passes/engine/remark.h"

namespace circlet::driver {

struct OptResult {
  Model model;
  Remarks remarks;
};

/// What circlet-opt does: it runs passes on the text IR, an ONNX model or a Circle model.
OptResult opt(const ModelSource& source, const OptOptions& options, const Host& host = {});

/// The same for a model in memory.
Remarks opt(Model& model, const OptOptions& options, const Host& host = {});

}  // namespace circlet::driver
