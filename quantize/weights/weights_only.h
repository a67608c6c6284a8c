#pragma once

#include "passes/engine/pass.h"
#include "quantize/calibration/samples.h"

namespace circlet::quantizer {

/// Does what --weights asks: activations stay float. Without samples, each weight is rounded only while it is written.
void quantize_weights(Model& model, PassContext& context, Samples* samples, const Host& host);

}  // namespace circlet::quantizer
