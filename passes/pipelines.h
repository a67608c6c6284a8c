#pragma once

#include "passes/engine/pass_manager.h"

namespace circlet {

/// Runs the phases that the options ask for: prepare, optimize, quantize, legalize and finalize. Afterwards the model
/// can be written, and is legal for the target if there is one.
void optimize(Model& model, PassContext& context, const PassObserver& observer = {});
Remarks optimize(Model& model, const PipelineOptions& options, const PassObserver& observer = {},
                 const Host& host = {});
/// Runs only the first two.
void optimize_until_quantization(Model& model, const PipelineOptions& options, const PassObserver& observer = {});

/// Gives a finished model the layouts and the forms of ONNX. It can then be written as that, but no longer be run.
void to_channels_first(Model& model);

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
