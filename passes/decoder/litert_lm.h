#pragma once

// The calling convention of Google's LiteRT-LM, which docs/decoders.md describes.

#include "passes/engine/pass.h"

namespace circlet {

/// What --tokens stands for if it is not given: a step for single tokens, and one for prompts.
Ints litert_lm_tokens(int64_t rows);

/// Gives the steps of a decoder that convention. Only the signatures get its names: the tensors keep those by which
/// they are compared with the source's. Throws for a model that LiteRT-LM could not drive.
bool adopt_litert_lm_ports(Model& model, PassContext& context);

}  // namespace circlet
