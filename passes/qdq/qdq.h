#pragma once

// A model in QDQ form computes on floats, between DEQUANTIZE and QUANTIZE. These passes read each such group as the
// plan of one integer operator, and materialize it.

#include "passes/engine/rule.h"
#include "passes/norms/plan.h"
#include "quantize/materialize.h"

namespace circlet {

bool has_dequantize(const Graph& graph);

/// Kernels want activations and weights of one type. So where some weights are int8, uint8 tensors become int8.
bool make_quantization_signed(Graph& graph, PassContext& context);
/// Clears the way for recognizing normalizations among the operators that stay float.
Rules float_remainder_rules();
/// Takes QUANTIZE up and DEQUANTIZE down through the operators that only move data, and cancels them where they meet.
Rules quantized_movement_rules();
/// Fuses DEQUANTIZE, an operator that computes, and QUANTIZE.
Rules quantized_operator_rules(const PassContext& context);
/// Does the same for a NORM, of which the source quantizes only the ends.
Rule quantize_norm(const PassContext& context);

/// Reads the CUSTOM operators ONNXQuantizeLinear and ONNXDequantizeLinear, in which ONE's converter writes such models.
Rules onnx_quantization_rules();
bool has_onnx_quantization(const Graph& graph);

/// The result of a QUANTIZE of floats with one scale, whose operand passes `test`.
Pattern quantizing(const Pattern::Test& test);
/// The result of a DEQUANTIZE of integers that pass `test`.
Pattern dequantizing(const Pattern::Test& test);
/// A rule for the 8- or 16-bit QUANTIZE of what `real` matches. `rewrite` gets that match, and the type to arrive at.
Rule quantizing_rule(std::string name, const Pattern& real,
                     const std::function<Rewrite(const Match&, const Type&)>& rewrite);

inline bool is_quantized_constant(const Value& value) { return value.constant && value.type.quantization; }
/// Whether kernels can scale their 32-bit sums by it: a larger factor overflows before it is saturated.
inline bool is_fixed_point_factor(double factor) { return factor > 0 && factor <= 64; }

/// A QDQ model says nothing of its runtime, so its conversions keep to those that LiteRT has.
const Target& litert_target();
/// Empty if the kernels cannot scale by that much.
Expr safely_requantized(Expr integers, const Type& like, const Target& target = litert_target());

}  // namespace circlet
