#pragma once

// Samples for an exported decoder, from tokens alone. A language model can even write those itself, and they are then
// as varied as what it was trained on.

#include "data/data_sets.h"
#include "ir/metadata/states.h"

namespace circlet::quantizer {

/// The inputs with which the decoder reads `tokens` [batch, count] after `past` others, but with empty caches. An input
/// that `states` does not name gets no tensor.
std::vector<Tensor> inputs_for_tokens(const Graph& decoder, const States& states, const Tensor& tokens,
                                      int64_t past = 0);

/// Whether the decoder needs nothing but tokens, takes any number of them, and gives first their successors' logits.
bool can_sample_texts(const Graph& decoder, const States& states);

/// Each text begins with a random token, and goes on as the model's distributions say. The seed is fixed.
std::vector<Ints> sample_texts(const Model& decoder, const States& states, int64_t count, int64_t length,
                               const Host& host = {});

}  // namespace circlet::quantizer
