#pragma once

// An encoder runs once for each sequence, and every step of the decoder reads its results. Until the steps are cut,
// both stand side by side in the main graph, so that they are optimized and calibrated together while no rewrite
// crosses from one into the other. Then the encoder becomes a graph of its own. docs/circle-files.md defines the
// record.

#include "ir/metadata/states.h"

namespace circlet {

/// Each output of the encoder, with the input of the decoder that gets it. Empty for a model without an encoder.
std::vector<State> encoder_results(const Model& model);
void record_encoder_results(Model& model, const std::vector<State>& results);

/// The graph that gives them.
std::optional<size_t> encoder_graph(const Model& model);

/// The two halves of a main graph that holds both, each with only the inputs that it reads.
Model encoder_of(const Model& both);
Model decoder_of(const Model& both);

/// A graph with only the inputs that a sample gives: the tokens, and those of the encoder. They lead those of `both`.
Graph given_inputs_of(const Model& both);

}  // namespace circlet
