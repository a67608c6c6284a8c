#pragma once

#include "passes/engine/pass_manager.h"

namespace circlet {

/// The phases that the context's options ask for: prepare, optimize, legalize and finalize.
std::vector<Phase> compile_pipeline(const PassContext& context);

/// Changes values on request. It runs before the last phase, on a model that is legal for the target.
using LossyStep = std::function<void(Model&, PassContext&)>;

/// Runs them all. Afterwards the model can be written, and is legal for the target if there is one.
Remarks optimize(Model& model, const PipelineOptions& options, const PassObserver& observer = {}, const Host& host = {},
                 const LossyStep& lossy_step = {});

/// Runs each of the named passes or rules once, and nothing else.
Remarks run_passes(Model& model, const std::vector<std::string>& names, const PipelineOptions& options,
                   const PassObserver& observer = {});

/// Makes a NORM of each decomposed normalization, and leaves it so.
void recognize_norms(Model& model);

/// Replaces ONE's ONNXQuantizeLinear and ONNXDequantizeLinear, which the interpreter does not run.
void resolve_onnx_quantization(Model& model);

/// Fuses what the interpreter runs best as one kernel: normalizations in any form, activations, and attention.
/// The result holds internal operators, so it can be run but not written.
void fuse_for_running(Model& model);

}  // namespace circlet
