#pragma once

// The passes of the phase "quantize", in their order. The algorithms are in quantize/, as functions between values, and
// these passes keep those values in the context. docs/quantization.md describes the method.

#include "passes/engine/rule.h"

namespace circlet {

/// Refuses what cannot be quantized, keeps a copy of the float model, and makes the names of tensors unique.
bool begin_quantization(Model& model, PassContext& context);

/// Makes masks finite, and removes the guards against the NaN that infinite ones can cause.
bool make_finite(Model& model, PassContext& context);
/// Observes all tensors, and tries whether 8 bits are enough.
bool calibrate(Model& model, PassContext& context);
bool equalize_channels(Model& model, PassContext& context);
bool choose_precisions(Model& model, PassContext& context);
/// Gives each NORM that becomes primitives in 16 bits the cheapest form that holds the variances which were seen.
Rule lower_norm_for_integers(const PassContext& context);
/// Decomposes the operators that the target lacks in their precision.
bool decompose_for_integers(Model& model, PassContext& context);
/// Annotates, observes what is new, solves, materializes and measures.
bool quantize_activations(Model& model, PassContext& context);

/// Does what --weights asks.
bool quantize_weights(Model& model, PassContext& context);

}  // namespace circlet
