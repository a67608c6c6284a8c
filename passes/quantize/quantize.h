#pragma once

// The passes of the phase "quantize", in their order. The algorithms are in quantize/, as functions between values, and
// these passes keep those values in the context. docs/quantization.md describes the method.

#include "passes/engine/rule.h"

namespace circlet {

/// Does what --rotate asks. It is exact, and so comes before the phase.
bool rotate_residual_streams(Model& model, PassContext& context);

/// Refuses what cannot be quantized, keeps a copy of the float model, and makes the names of tensors unique.
bool begin_quantization(Model& model, PassContext& context);
/// The part of that for --kv_cache: it cuts a copy into steps, and finds what will become tables.
void begin_decoder_quantization(const Model& model, PassContext& context);

/// Makes floats of the weights that the source has quantized, and has them keep their scales.
bool dequantize_weights(Graph& graph, PassContext& context);
/// Makes masks finite, and removes the guards against the NaN that infinite ones can cause.
bool make_finite(Model& model, PassContext& context);
/// Rewrites spellings that keep digits which integers do not have, or that need more range than they have.
Rules integer_friendly_rules();
/// Leaves of the arithmetic between an image's bytes and its first layer only one ADD, on rows that fill an NPU.
Rule fold_preprocessing();
/// Observes all tensors, and tries whether 8 bits are enough.
bool calibrate(Model& model, PassContext& context);
bool split_loud_units(Model& model, PassContext& context);
bool equalize_channels(Model& model, PassContext& context);
bool choose_precisions(Model& model, PassContext& context);
/// Folds back each MUL of `equalize_channels` that is no wider than its layer.
bool remove_idle_factors(Model& model, PassContext& context);
/// Makes one MUL of two by constants, if their product loses no more digits than they do.
Rules merge_factors(const PassContext& context);
/// Gives each NORM that becomes primitives in 16 bits the cheapest form that holds the variances which were seen.
Rule lower_norm_for_integers(const PassContext& context, bool only_to_primitives = false);
/// Does what --kv_cache and --tokens ask, and hands the statistics and the precisions on to the steps.
bool cut_calibrated_decoder(Model& model, PassContext& context);
/// Computes the attention of a step for a few heads at a time, if its scores are too large for the fast memory.
Rule tile_attention(const PassContext& context);
/// A token is never negative, so its lookup needs no arithmetic for ONNX's indices from the end.
Rule drop_token_guard(const PassContext& context);
/// Shifts the operand of an INSTANCE_NORM of 16 bits whose outliers have one sign.
bool centre_outliers(Graph& graph, PassContext& context);
/// Whether a model that is asked for in 8 bits has got about the cycles of one in 16, and nothing else speaks for it.
bool gains_nothing_from_8_bits(const Model& model, const PassContext& context);
/// Gives 8 bits again to each embedding table that loses little by them.
bool narrow_tables(Model& model, PassContext& context);
/// Splits a BATCH_MATMUL that needs 16 bits into several of 8, if the target has only those.
Rule refine_narrow_product(const PassContext& context);
/// Adds the residual layers that the search has chosen.
bool add_residual_layers(Graph& graph, PassContext& context);
/// Decomposes the operators that the target lacks in their precision, or whose kernels would not hold what was seen.
bool decompose_for_integers(Model& model, PassContext& context);
/// Annotates, observes what is new, solves and materializes.
bool quantize_activations(Model& model, PassContext& context);
/// It comes behind legalization, so that it sees the ports as they are written.
bool measure_quantization(Model& model, PassContext& context);

/// Has `finish` run the passes after `choose_precisions`, and again with other precisions while a part of an output is
/// ruined. Throws if it stays below the floor.
void quantize_until_it_holds(Model& model, PassContext& context, const std::function<void()>& finish);

/// Does what --weights asks.
bool quantize_weights(Model& model, PassContext& context);

}  // namespace circlet
