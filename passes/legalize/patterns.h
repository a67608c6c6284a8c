#pragma once

// The legalization patterns, by family. None checks whether it is needed: legalize.cpp tries each only on a node
// that is illegal for the target, and what a pattern builds is legalized in turn.

#include "passes/engine/rule.h"
#include "passes/legalize/decompose/table.h"
#include "target/target.h"

namespace circlet {

/// The same operator on fewer axes, in steps if need be.
Rules rank_patterns(const Target& target);
Rule transpose_in_steps(const Target& target);
/// The same operator on more axes that are shorter, or on tiles.
Rules factoring_patterns(const Target& target);
Rules tiling_patterns(const Target& target);

/// For a node beyond the target's limits. These check for themselves whether they are needed.
Rules limit_rules(const Target& target);
/// For a RESHAPE to rank 0 that is beyond them, since Vela fails on its empty shape. No canonicalization may follow.
Rule squeeze_to_scalar(const Target& target);

/// An operator as one or two others, with no CAST.
Rules equivalent_ops();
/// Decompositions of an operator into several others. Those of arithmetic are in decompose/table.h.
Rules integer_decompositions(const Target& target);
Rules movement_decompositions();
Rules image_decompositions();
/// Parts of those. For a RESIZE_NEAREST_NEIGHBOR: the pixel that each takes along an axis, and its result if it has
/// whole factors. For a TRANSPOSE_CONV: its result before the activation.
Expr nearest_pixels(const Match& m, int64_t axis);
Expr repeated_pixels(const Match& m);
Expr transpose_conv_as_conv(const Match& m);
/// For a tool that knows few operators: arithmetic as sums, products and EXP, before it is quantized.
Rules smooth_decompositions();
/// The same for logic, selects and copies, as integer arithmetic, GATHER and CONCATENATION. They keep all codes.
Rules lookup_decompositions();
/// The guard of a GATHER for negative indices, without its LESS.
Rule guard_by_lookup();
/// One CONV_2D for each group.
Rule split_grouped_convolution();
/// The same operator in a type that holds all its values.
Rule compute_in_other_type(const Target& target);
/// A CAST that follows data movement goes before it, if only the new type can be moved.
Rule cast_before_moving(const Target& target);
/// A CAST to a type and back to another, as one CAST or as arithmetic.
Rule remove_lossless_cast();
Rule wrap_by_arithmetic();
/// A quantized operator as the float one, between DEQUANTIZE and QUANTIZE.
Rule compute_in_float();
/// A quantized operator on int8 instead of uint8 or the reverse, if the target has only that.
Rule compute_in_other_sign(const Target& target);
/// The last resort for integers that are only moved.
Rule move_in_pieces();

/// The usual form of a decomposition: a formula for any unfused node of `ops`.
inline Rule decomposition(std::string name, std::vector<Op> ops, std::function<Rewrite(const Match&)> formula) {
  return {std::move(name), m_op(std::move(ops)), std::move(formula)};
}

/// For a target that has TILE and no BROADCAST_TO. It is the reverse of one of the `movement_decompositions`.
Rule broadcast_by_tile(const Target& target);
Rule select_by_select_v2();

}  // namespace circlet
