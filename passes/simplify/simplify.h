#pragma once

// The canonicalizations and optimizations of `--O1`, by family.

#include "passes/engine/rule.h"

namespace circlet {

/// Merges equal nodes and equal constants, and erases dead code.
bool cse(Graph& graph, PassContext& context);

/// Merges equal constants of any size.
bool deduplicate_constants(Graph& graph, PassContext& context);

Rules folding_rules();
/// Composes RESHAPEs and TRANSPOSEs, and removes those that do nothing.
Rules reshape_rules();
/// Slices, gathers and concatenations.
Rules indexing_rules();
/// Neutral operands, CASTs, selects and broadcasts.
Rules arithmetic_rules();
Rules reduction_rules();
/// A TRANSPOSE before BATCH_MATMUL becomes its adjoint flag.
Rules adjoint_rules();
/// The same, and a product with constant weights becomes FULLY_CONNECTED.
Rules matmul_rules();
Rules gelu_rules();
/// GELU, SWISH and attention, for the interpreter.
Rules interpreter_fusion_rules();
/// RSQRT, PRELU, and layers that can do the work of their neighbours.
Rules peephole_rules();
/// RESHAPEs, TRANSPOSEs and slices that an exporter's decomposition of an operator leaves around it.
Rules redundant_reshape_rules();
/// An elementwise `node` of one reshaped tensor and scalars, on that tensor as it was. Empty for any other node.
Expr before_reshape(const Node& node, Builder& builder);
/// Clamps as RELUs, HARD_SWISH and LEAKY_RELU.
Rules relu_family_rules();
/// Composes PADs, turns one before a window into SAME, and pads a pool after a RELU with zeros.
Rules padding_rules();
/// The two entries of each axis in a table of paddings, for the input of a TRANSPOSE by `perm`.
Ints pads_before(const Ints& pads, const Ints& perm);

/// The operators that can become an option of the one before them, and that option.
std::vector<Op> fusible_activations();
Activation as_activation(Op op);
/// Rules see only nodes without a fused activation, so those of `ops` are split off first and fused last.
Rule split_activation(std::vector<Op> ops);
Rule fuse_activation(std::vector<Op> ops);

/// Neighbours in a CONCATENATION that were neighbours in their source are cut out together.
Rule join_adjacent_slices();
/// Makes a ROPE where one row of angles serves all positions, which is all that a file can hold, or with any angles.
Rule fuse_rope(bool takes_any_angles = false);
/// Makes an ATTENTION of softmax(q k * beta + mask) v.
Rule fuse_attention();

/// Makes one FULLY_CONNECTED of those that read the same tensor, as for queries, keys and values, and slices its
/// result.
bool merge_sibling_layers(Graph& graph, PassContext& context);

}  // namespace circlet
