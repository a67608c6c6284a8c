#pragma once

// A model in QDQ form computes on floats, between DEQUANTIZE and QUANTIZE. These passes make the operators themselves
// quantized, in the forms that LiteRT and ONE define.

#include "ir/ops/quantization_rules.h"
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
Rules quantized_operator_rules(const PassContext& context);
/// Does the same for a lowered normalization with its scale and shift, of which the source quantizes only the ends.
Rule quantize_norm();
/// Reads the CUSTOM operators ONNXQuantizeLinear and ONNXDequantizeLinear, in which ONE's converter writes such models.
Rules onnx_quantization_rules();
bool has_onnx_quantization(const Graph& graph);

/// Gives weights that are stored in few bits a form that the target reads.
Rules stored_weight_rules(const Target& target);
/// What those leave of weights in blocks, in a form with a scale for each row, or else as floats.
Rule dequantize_blocks();
/// A float32 constant as the DEQUANTIZE of its values rounded to float16.
Expr stored_as_halves(Expr constant);
/// Stores in float16 the weights that it holds exactly.
bool store_half_weights(Graph& graph, PassContext& context);
/// A quantized operator on int8 instead of uint8 or the reverse, if the target has only that.
Rule compute_in_other_sign(const Target& target);

/// Makes a strided convolution of few channels cheaper on an NPU. It is exact for finite images, as quantized ones are.
Rule merge_strided_pixels();

/// The type of a name such as "uint8", in any letter case.
std::optional<DType> dtype_of_option(std::string_view name);
/// Does what --input_type and --output_type ask. After --quantize, each port has by default the type next to it.
bool set_port_types(Model& model, PassContext& context);
/// Gives a notice of the operators of a quantized model that compute in floats, and a remark with the reason for each.
bool report_float_operators(Model& model, PassContext& context);
bool report_slow_convolutions(Model& model, PassContext& context);

/// The result of a QUANTIZE of floats with one scale, whose operand passes `test`.
Pattern quantizing(const Pattern::Test& test);
/// The result of a DEQUANTIZE of integers that pass `test`.
Pattern dequantizing(const Pattern::Test& test);
/// What `real` is dequantized from. Empty if it is computed otherwise.
Expr quantized_source(Expr real);

/// A rule for the 8- or 16-bit QUANTIZE of what `real` matches. `rewrite` gets that match, and the type to arrive at.
Rule quantizing_rule(std::string name, const Pattern& real,
                     const std::function<Expr(const Match&, const Type&)>& rewrite);

inline bool is_quantized_constant(const Value& value) { return value.constant && value.type.quantization; }
/// The dequantized values of such a constant.
Expr dequantized_constant(Expr integers);

/// Whether kernels can scale their 32-bit sums by it: a larger factor overflows before it is saturated.
inline bool is_fixed_point_factor(double factor) { return factor > 0 && factor <= 64; }

/// Empty if the kernels cannot scale by that much.
Expr requantized(Expr integers, const Type& like);

/// Adds `op` with the quantization of `like`, whatever that of its operands.
Expr add_quantized(Op op, const std::vector<Expr>& operands, const Attributes& attributes, const Type& like);

}  // namespace circlet
