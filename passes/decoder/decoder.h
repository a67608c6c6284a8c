#pragma once

// A decoder whose cache grows becomes one step on a cache of fixed size. docs/decoders.md defines its ports.

#include "ir/build/builder.h"
#include "passes/engine/pass.h"

namespace circlet {

/// Does what --kv_cache and --tokens ask.
bool fix_kv_cache(Model& model, PassContext& context);

/// The number of cached tokens, which is the only dynamic dimension of a step.
inline Dim past_length() { return Dim::symbol("past length"); }

/// The decoder for one sequence and that many new tokens. It takes the tokens, the caches and any inputs of other
/// kinds, and computes its mask and its positions. Throws Unsupported for a graph that is no such decoder.
Graph growing_step(const Graph& decoder, int64_t tokens);

/// The same with `rows` for the past length as a dimension, and a new input `position` for it as a number.
/// A softmax gets `mask_value` for the score of an unused row.
Graph fixed_step(const Graph& step, int64_t rows, double mask_value);

/// The CONCATENATION that appends new rows to an input and is an output, or null.
const Node* appending_to(const Value& input);

/// Splits each product with a cache and its new rows in two, so that the cache is read where it lies.
/// Returns the caches that are still copied.
std::vector<const Value*> read_caches_in_place(Graph& step);

}  // namespace circlet
