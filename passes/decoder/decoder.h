#pragma once

// A decoder whose cache grows becomes one step on a cache of fixed size. docs/decoders.md defines its ports.

#include "ir/build/builder.h"
#include "ir/metadata/states.h"
#include "passes/engine/pass.h"

namespace circlet {

/// Does what --kv_cache and --tokens ask.
bool fix_kv_cache(Model& model, PassContext& context);
/// Replaces the model's graphs by its steps, and records its states. It keeps nothing in the context.
void cut_into_steps(Model& model, const PipelineOptions& options);

bool report_copied_caches(Model& model, PassContext& context);

enum class InputRole : uint8_t { Tokens, Cache, Mask, Positions, Other };
/// Of each input of a decoder whose cache grows.
std::vector<InputRole> input_roles(const Graph& decoder);
/// What the steps of such a decoder record.
States states_of_exported(const Graph& decoder);

/// The number of cached tokens, which is the only dynamic dimension of a step.
inline Dim past_length() { return Dim::symbol("past length"); }

/// The decoder for one sequence and that many new tokens. It takes the tokens, the caches and any inputs of other
/// kinds, and computes its mask and its positions. Throws Unsupported for a graph that is no such decoder, or that
/// knows fewer positions than `rows`.
Graph growing_step(const Graph& decoder, int64_t tokens, int64_t rows);

/// How a softmax is kept from the unused rows.
struct Masking {
  /// What it gets for their scores.
  double score;
  /// Whether it then gives them exactly 0. An integer kernel gives them its least code, so its result is masked too.
  bool gives_zeros;
};

/// The same with `rows` for the past length as a dimension, and a new input `position` for it as a number.
Graph fixed_step(const Graph& step, int64_t rows, const Masking& masking);

/// The CONCATENATION that appends new rows to an input and is an output, or null.
const Node* appending_to(const Value& input);

/// Splits each product with a cache and its new rows in two, so that the cache is read where it lies.
void read_caches_in_place(Graph& step);

}  // namespace circlet
