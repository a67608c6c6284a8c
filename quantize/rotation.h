#pragma once

// A few channels of a transformer's residual stream are hundreds of times as large as the others, above all at the
// first token, and leave those no digits. An orthogonal matrix spreads them over all channels. It commutes with the
// sums and the normalizations of the stream, so the layers that write and read it take the matrix into their weights.

#include "data/data_sets.h"
#include "ir/model.h"
#include "quantize/recipe.h"

namespace circlet::quantizer {

struct RotatedStream {
  int64_t channels, norms;
  /// The layers that it has added, where no weights of the model could take the matrix.
  int64_t added_layers;
};

/// Rotates the streams of the main graph in which 16 bits would gain by it on the first few samples, or all without
/// samples. The graph computes the same.
std::vector<RotatedStream> rotate_residual_streams(Model& model, const SampleSource& samples, const Recipe& recipe);

}  // namespace circlet::quantizer
