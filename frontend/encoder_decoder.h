#pragma once

#include "frontend/read.h"

namespace circlet {

/// The ONNX model at `options.encoder` and that decoder, side by side in one graph (ir/metadata/encoder.h).
Model read_encoder_and_decoder(const ModelSource& decoder, const ImportOptions& options);

}  // namespace circlet
