#pragma once

// A model in QDQ form computes on floats, between DEQUANTIZE and QUANTIZE. These passes make the operators themselves
// quantized, in the forms that LiteRT and ONE define.

#include "passes/engine/rule.h"

namespace circlet {

bool has_dequantize(const Graph& graph);

/// Kernels want activations and weights of one type. So where some weights are int8, uint8 tensors become int8.
bool make_quantization_signed(Graph& graph, PassContext& context);
/// Clears the way for recognizing normalizations among the operators that stay float.
Rules float_remainder_rules();

/// Takes QUANTIZE up and DEQUANTIZE down through the operators that only move data, and cancels them where they meet.
Rules quantized_movement_rules();
/// Fuses DEQUANTIZE, an operator that computes, and QUANTIZE.
Rules quantized_operator_rules();

/// The result of a QUANTIZE of floats with one scale, whose operand passes `test`.
Pattern quantizing(const Pattern::Test& test);
/// The result of a DEQUANTIZE of integers that pass `test`.
Pattern dequantizing(const Pattern::Test& test);
/// What `real` is dequantized from. Empty if it is computed otherwise.
Expr quantized_source(Expr real);

/// A rule for the 8-bit QUANTIZE of what `real` matches. `rewrite` gets that match, and the type to arrive at.
Rule quantizing_rule(std::string name, const Pattern& real,
                     const std::function<Expr(const Match&, const Type&)>& rewrite);

inline bool is_quantized_constant(const Value& value) { return value.constant && value.type.quantization; }
/// The dequantized values of such a constant.
Expr dequantized_constant(Expr integers);

/// uint8 for int8 and the reverse, with the zero point that keeps the dequantized values.
Type with_other_sign(const Type& type);
inline double scale_of(const Type& type) { return type.quantization->scales[0]; }
/// Whether kernels can scale their 32-bit sums by it: a larger factor overflows before it is saturated.
inline bool is_fixed_point_factor(double factor) { return factor > 0 && factor <= 64; }

/// Adds `op` with the quantization of `like`, whatever that of its operands.
Expr add_quantized(Op op, const std::vector<Expr>& operands, const Attributes& attributes, const Type& like);

}  // namespace circlet
