#include "target/constraints.h"

#include <algorithm>

#include "ir/analysis/constants.h"
#include "ir/ops/pinned.h"
#include "ir/ops/quantization_rules.h"
#include "ir/ops/window.h"
#include "target/one_imports.h"

namespace circlet {
namespace {

bool lacks_flat_bias(const Node& node) {
  const Value* bias = node.input(bias_operand(node.op));
  return bias ? bias->type.shape.rank() != 1 : node.op != Op::FullyConnected;
}

bool has_wide_index(const Node& node) {
  return std::ranges::any_of(iota(0, std::ssize(node.inputs)), [&](int64_t i) { return is_wide_index(node, i); });
}

bool has_unsafe_activation(const Node& node) {
  const Activation activation = node.attributes[attr::activation];
  if (activation == Activation::None) return false;
  return !has(node.op, Trait::Activates) || activation == Activation::Tanh || activation == Activation::SignBit;
}

bool has_negative_axis(const Node& node) { return node.attributes[attr::axis] < 0; }

bool reverses_several_axes(const Node& node) { return node.inputs[1]->type.shape != Shape{1}; }

bool has_flat_condition(const Node& node) {
  return node.inputs[0]->type.shape.rank() == 1 && node.output()->type.shape.rank() > 1;
}

bool slope_widens(const Node& node) { return !fits_in(node.inputs[1]->type.shape, node.inputs[0]->type.shape); }

bool is_empty_data(const Node& node, size_t operand) {
  return is_data_operand(node.op, operand) && is_empty_tensor(node.inputs[operand]);
}

bool touches_empty_tensor(const Node& node) {
  return std::ranges::any_of(node.outputs, is_empty_tensor) ||
         std::ranges::any_of(iota(0, std::ssize(node.inputs)), [&](int64_t i) { return is_empty_data(node, i); });
}

bool has_constant_lhs(const Node& node) { return node.inputs[0]->constant.has_value(); }

bool drops_odd_axes(const Node& node) {
  if (node.attributes[attr::keep_dims] || node.inputs[0]->type.shape.rank() != 4) return false;
  const Ints axes = resolve_axes(constant_ints(*node.inputs[1]).value_or(Ints()), 4);
  return axes != Ints{1, 2} && axes != Ints{3};
}

bool has_dynamic_shape(const Node& node) {
  return !node.inputs[0]->type.shape.is_static() || !node.output()->type.shape.is_static();
}

bool divides_by_zero(const Node& node) {
  const std::optional<Constant>& divisor = node.inputs[1]->constant;
  return divisor && std::ranges::count(divisor->load().to_doubles(), 0.0) > 0;
}

template <DType Codes>
bool quantizes_floats_to(const Node& node) {
  return node.inputs[0]->type.dtype == DType::F32 && node.output()->type.dtype == Codes;
}

bool requantizes_oddly(const Node& node) {
  const DType from = node.inputs[0]->type.dtype, to = node.output()->type.dtype;
  return from != DType::F32 && (from == to || byte_width(from) != 1 || byte_width(to) != 1);
}

bool reads_several_scales(const Node& node) {
  const auto& quantization = node.inputs[0]->type.quantization;
  return quantization && quantization->is_per_axis();
}

/// onert derives its fixed-point factors in float32, and shifts by 32 bits or more for a small one.
bool rescales_extremely(const Node& node) {
  const auto &lhs = node.inputs[0]->type.quantization, &rhs = node.inputs[1]->type.quantization;
  const auto& result = node.output()->type.quantization;
  if (!lhs || !rhs || !result) return false;
  const auto is_extreme = [](float factor, float limit = 1) { return !(0x1p-31F <= factor && factor < limit); };
  const float a = lhs->scales[0], y = result->scales[0];
  return std::ranges::any_of(rhs->scales, [&](float b) {
    if (node.op != Op::Add && node.op != Op::Sub) return is_extreme(a * b / y, 128);
    const float common = 2 * std::max(a, b);
    return is_extreme(std::min(a, b) / common) || is_extreme(common / (y * 0x1p20F));
  });
}

/// onert takes a filter as large as the image for a single window, unless there is padding in front.
bool pads_single_window(const Node& node) {
  if (node.attributes[attr::padding] != Padding::Same) return false;
  bool has_second_window = false;
  for (int64_t axis = 1; const Window& window : windows_of(node.view())) {
    if (window.dilation > 1 || !may_equal(node.inputs[0]->type.shape[axis++], window.size)) return false;
    if (window.pads(window.size, Padding::Same)[0] > 0) return false;
    has_second_window |= window.stride < window.size;
  }
  return has_second_window;
}

bool slices_past_the_end(const Node& node) {
  // An end that is multiplied by a condition is the workaround for a computed begin.
  const auto is_made_by = [](const Value* value, Op op) { return value->producer && value->producer->op == op; };
  const Value* end = node.inputs[2];
  const Value* factor = is_made_by(end, Op::Mul) ? end->producer->inputs[1] : end;
  const bool is_guarded = is_made_by(factor, Op::Cast) && is_made_by(factor->producer->inputs[0], Op::Less);
  return !is_guarded && !axes_sliced_past_the_end(node).empty();
}

bool broadcasts_first_operand(const Node& node) {
  return is_broadcast(node.inputs[0]->type.shape, node.output()->type.shape);
}

bool has_computed_dimensions(const Node& node) {
  return std::ranges::any_of(iota(0, std::ssize(node.inputs)), [&](int64_t i) {
    return role_of(node.op, i) == OperandRole::Dims && !node.inputs[i]->constant;
  });
}

bool changes_shared_scale(const Node& node) {
  if (node.op == Op::Concatenation && node.output()->type.dtype == DType::U8) return false;
  return info(node.op).quantization == QuantizationRule::SharedScale && node.output()->type.quantization &&
         !shares_scale(node);
}

bool leaves_fixed_range(const Node& node) {
  const Type& result = node.output()->type;
  if (info(node.op).quantization != QuantizationRule::FixedRange || !result.quantization) return false;
  // The table of an 8-bit TANH is made for any scale.
  if (node.op == Op::Tanh && byte_width(result.dtype) == 1) return false;
  const Quantization fixed = fixed_quantization(node.op, result.dtype);
  return result.quantization->scales != fixed.scales || result.quantization->zero_points != fixed.zero_points;
}

bool extends_ggml_product(const Node& node) {
  return is_ggml(node.inputs[1]->type.dtype) &&
         (node.input(2) || node.attributes[attr::activation] != Activation::None);
}

/// GGML expects a table for each row of indices, and reads on behind the only one.
bool gathers_ggml_rows(const Node& node) {
  const Shape& indices = node.inputs[1]->type.shape;
  return is_ggml(node.inputs[0]->type.dtype) && indices.rank() != 1 && (indices.rank() != 2 || indices[0] != 1);
}

bool exceeds_ggml_rank(const Node& node) {
  return is_ggml(node.inputs[1]->type.dtype) && node.inputs[0]->type.shape.rank() > 4;
}

bool has_computed_parameter(const Node& node) {
  return std::any_of(node.inputs.begin() + 1, node.inputs.end(), [](const Value* x) { return !x->constant; });
}

bool gives_quantized_result(const Node& node) { return node.output()->type.quantization != nullptr; }

bool casts_to_bool(const Node& node) {
  return node.output()->type.dtype == DType::Bool && node.inputs[0]->type.dtype != DType::Bool;
}

bool gives_wide_codes(const Node& node) {
  return gives_quantized_result(node) && node.output()->type.dtype == DType::I16;
}

bool clamps_wide_codes(const Node& node) {
  const Activation fused = node.attributes[attr::activation];
  return (node.op == Op::Relu6 || node.op == Op::Relu0To1 || node.op == Op::ReluN1To1 || fused == Activation::Relu6 ||
          fused == Activation::ReluN1To1) &&
         gives_wide_codes(node);
}

bool adds_coarse_term(const Node& node) {
  constexpr float max_ratio = 8;
  if (!gives_wide_codes(node) || !node.inputs[0]->type.quantization || !node.inputs[1]->type.quantization) return false;
  const auto [fine, coarse] = std::minmax({scale_of(node.inputs[0]->type), scale_of(node.inputs[1]->type)});
  return coarse > max_ratio * (fine + scale_of(node.output()->type));
}

bool normalizes_16_wide_rows(const Node& node) {
  const Shape& shape = node.output()->type.shape;
  const Shape rows = shape.part(0, resolve_axis(node.attributes[attr::axis], shape.rank()));
  return gives_wide_codes(node) && rows.elements() == 16 && rows.back() == 16;
}

bool narrows_to_finer_scale(const Node& node) {
  const Type &from = node.inputs[0]->type, &to = node.output()->type;
  return from.quantization && from.dtype == DType::I16 && byte_width(to.dtype) == 1 && scale_of(from) > scale_of(to);
}

bool gives_fine_wide_codes(const Node& node) { return gives_wide_codes(node) && scale_of(node.output()->type) < 1e-4F; }

bool reads_quantized_padding(const Node& node) {
  const Node* source = node.inputs[0]->producer;
  while (source && source->op == Op::Transpose) source = source->inputs[0]->producer;
  return source && (source->op == Op::Pad || source->op == Op::PadV2) && node.is_quantized();
}

bool has_varying_parameter(const Node& node) { return !has_uniform_parameters(node.view()); }

bool averages_other_than_pixels(const Node& node) {
  if (!node.is_quantized()) return false;
  return node.inputs[0]->type.shape.rank() != 4 || !node.attributes[attr::keep_dims] ||
         resolve_axes(constant_ints(*node.inputs[1]).value_or(Ints()), 4) != Ints{1, 2};
}

/// XNNPACK's sum overflows between 8,000 and 16,000 of them with AVX-512. The limit is for vectors a quarter as wide.
bool sums_many_neighbouring_bytes(const Node& node) {
  const Type& input = node.inputs[0]->type;
  if (input.dtype != DType::I8 || !input.quantization) return false;
  const Ints axes = resolve_axes(constant_ints(*node.inputs[1]).value_or(Ints()), input.shape.rank());
  int64_t first = input.shape.rank();
  while (first > 0 && (contains(axes, first - 1) || input.shape[first - 1] == 1)) --first;
  const Dim count = input.shape.part(first, input.shape.rank()).elements();
  return !count.is_static() || count.value() > 2048;
}

bool joins_many_operands(const Node& node) { return node.inputs.size() > short_concatenation; }

bool omits_last_axes(const Node& node) {
  return node.inputs[3]->type.shape != Shape{node.inputs[0]->type.shape.rank()};
}

bool activates_integers(const Node& node) {
  return node.attributes[attr::activation] != Activation::None && !node.is_quantized() &&
         is_integer(node.output()->type.dtype);
}

bool touches_uint8(const Node& node) {
  return node.inputs[0]->type.dtype == DType::U8 || node.output()->type.dtype == DType::U8;
}

bool is_lstm_variant(const Node& node) {
  if (op_name(node) != "UNIDIRECTIONAL_SEQUENCE_LSTM") return false;
  // Peepholes, a projection and layer normalization. The intermediates may take the last places, but hold no data.
  constexpr auto extras = std::to_array<size_t>({9, 10, 11, 16, 17, 20, 21, 22, 23});
  const auto is_given = [&](size_t i) {
    return node.input(i) && node.inputs[i]->constant && !is_empty_tensor(node.inputs[i]);
  };
  const Value *x = node.input(0), *input_gate = node.input(1);
  return !x || !input_gate || is_float(x->type.dtype) != is_float(input_gate->type.dtype) ||
         std::ranges::any_of(extras, is_given);
}

bool has_zero_epsilon(const Node& node) { return node.attributes[attr::epsilon] == 0; }

bool has_only_a_condition(const Node& node) { return node.inputs.size() == 1; }

bool reads_float16_constant(const Node& node) {
  return std::ranges::any_of(node.inputs,
                             [](const Value* x) { return x && x->constant && x->type.dtype == DType::F16; });
}

bool touches_cast_only_type(const Node& node) {
  return !is_imported_by_one(node.inputs[0]->type.dtype) || !is_imported_by_one(node.output()->type.dtype);
}

}  // namespace

std::span<const Constraint> all_constraints() {
  using enum Op;
  static const std::vector<Constraint> constraints{
      {"bias_of_rank_1", ops_with(OperandRole::Weights), "it without a bias of rank 1", lacks_flat_bias},
      {"int32_indices", {}, "dimensions or axes that are not int32", has_wide_index},
      {"common_fused_activations", {}, "this fused activation", has_unsafe_activation},
      {"gather_axis_not_negative", {Gather}, "a negative axis", has_negative_axis},
      {"reverse_one_axis", {Reverse}, "it along several axes", reverses_several_axes},
      // ONE reads a 0 in a new shape as "the dimension of the input".
      {"no_empty_reshape", {Reshape}, "an empty tensor", touches_empty_tensor},
      // ONE's interpreter may apply it along the first axis.
      {"no_condition_of_rank_1", {SelectV2}, "a condition of rank 1", has_flat_condition},
      {"prelu_keeps_shape", {Prelu}, "a slope that widens its input", slope_widens},
      {"no_empty_tensors", {}, "an empty tensor", touches_empty_tensor},
      {"no_constant_matmul_lhs", {BatchMatMul}, "a constant on the left", has_constant_lhs},
      {"reductions_keep_dims", {Mean, Sum, ReduceMax, ReduceProd, ReduceAny}, "it without keep_dims", drops_odd_axes},
      {"some_static_shapes",
       {LogSoftmax, DepthToSpace, SpaceToDepth, TopK, Rope},
       "it with a dynamic dimension",
       has_dynamic_shape},
      {"static_norms", {Norm, InstanceNorm, RmsNorm}, "it with a dynamic dimension", has_dynamic_shape},
      {"epsilon_not_zero", {Norm, InstanceNorm, RmsNorm}, "an epsilon of 0, which it reads as 1e-6", has_zero_epsilon},
      {"no_division_by_zero", {Div}, "a division by zero", divides_by_zero},
      {"no_quantize_to_int8", {Quantize}, "it from floats to int8", quantizes_floats_to<DType::I8>},
      {"no_quantize_to_uint8", {Quantize}, "it from floats to uint8", quantizes_floats_to<DType::U8>},
      {"requantize_only_sign", {Quantize}, "it between these integer types", requantizes_oddly},
      {"dequantize_per_tensor", {Dequantize}, "it with a scale for each channel", reads_several_scales},
      {"moderate_rescaling", {Add, Sub, Mul, Conv2D, DepthwiseConv2D}, "it with these scales", rescales_extremely},
      {"short_int8_sums", {Mean, Sum}, "it on so many neighbouring int8 elements", sums_many_neighbouring_bytes},
      {"short_concatenations", {Concatenation}, "so many operands", joins_many_operands},
      {"slices_name_all_axes", {StridedSlice}, "bounds for only some axes", omits_last_axes},
      {"no_integer_activations", {Add, Mul}, "a fused activation on plain integers", activates_integers},
      {"no_uint8_casts", {Cast}, "it from or to u8", touches_uint8},
      {"basic_lstms",
       {Opaque},
       "it with coupled gates, peepholes, a projection, norms or hybrid weights",
       is_lstm_variant},
      {"no_padded_single_window", {Conv2D}, "padding on an image as small as the filter", pads_single_window},
      // onert moves such a begin to the last element, so the slice has one element where it should have none.
      {"slices_begin_inside", {StridedSlice}, "a begin that may lie past the end", slices_past_the_end},
      // ONE gives the result the shape of the first operand.
      {"logical_keeps_first_shape",
       {LogicalAnd, LogicalOr},
       "a broadcast of the first operand",
       broadcasts_first_operand},
      {"constant_dimensions",
       {TopK, ResizeBilinear, ResizeNearest, ScatterNd, Slice, Tile, MirrorPad},
       "dimensions that are computed",
       has_computed_dimensions},
      {"if_has_an_argument", {If}, "it without an operand besides the condition", has_only_a_condition},
      {"no_float16_constants", {}, "a float16 constant", reads_float16_constant},
      {"shared_scales", {}, "it with operands and a result of different scales", changes_shared_scale},
      {"fixed_ranges", {}, "it with this scale of its result", leaves_fixed_range},
      {"bare_ggml_products", {FullyConnected}, "a bias or an activation beside GGML weights", extends_ggml_product},
      {"flat_ggml_indices", {Gather}, "indices that are not one row, for a table of GGML blocks", gathers_ggml_rows},
      {"four_ggml_axes", {FullyConnected}, "GGML weights above rank 4", exceeds_ggml_rank},
      {"constant_parameters", {Prelu, InstanceNorm, RmsNorm}, "parameters that are computed", has_computed_parameter},
      {"no_cast_to_quantized", {Cast}, "it to a quantized type", gives_quantized_result},
      // The HTP takes a negative number for false.
      {"no_cast_to_bool", {Cast}, "it to bool", casts_to_bool},
      // ONNX Runtime's QNN provider drops a Clip of 16 bits behind another operator.
      {"no_wide_clamps", {}, "an upper bound on 16 bits as an activation", clamps_wide_codes},
      // The HTP's sum errs by about one step of the coarser operand.
      {"no_coarse_wide_terms", {Add, Sub}, "an operand of 16 bits with so coarse a scale", adds_coarse_term},
      // On the HTP, a matrix product behind it reads the rows in another order.
      {"no_wide_norm_of_16_rows", {LayerNorm}, "it on exactly 16 rows of 16 bits", normalizes_16_wide_rows},
      // The HTP's factor is at most 1 there.
      {"no_narrowing_to_finer_scale", {Quantize}, "it from 16 bits to 8 with a finer scale", narrows_to_finer_scale},
      // The HTP's result overflows if ln 2 is more than 2^13 of its steps.
      {"no_fine_wide_logarithms", {Log}, "it in 16 bits with so fine a scale", gives_fine_wide_codes},
      // The HTP merges the two, and miscounts.
      {"no_mean_of_padding", {Mean, Sum}, "it quantized, behind a PAD", reads_quantized_padding},
      // In ONNX, such a one is an InstanceNormalization.
      {"bare_group_norms", {GroupNorm}, "a scale or a shift for each channel", has_varying_parameter},
      {"quantized_mean_of_pixels", {Mean}, "it quantized, but over height and width", averages_other_than_pixels},
      {"no_cast_only_types", {Cast, Reshape}, "f64, bf16, u16 or u32", touches_cast_only_type},
  };
  return constraints;
}

const Constraint& constraint_named(std::string_view name) {
  const auto found = std::ranges::find(all_constraints(), name, &Constraint::name);
  require<InternalError>(found != all_constraints().end(), "there is no constraint {}", name);
  return *found;
}

bool Constraint::forbids(const Node& node) const {
  return (ops.empty() || std::ranges::count(ops, node.op) > 0) && is_violated_by(node);
}

bool is_broadcast(const Shape& operand, const Shape& result) {
  const auto is_alike = [](const Dim& a, const Dim& b) { return a == b || (!a.is_static() && !b.is_static()); };
  return !std::ranges::equal(operand, result, is_alike);
}

Ints axes_sliced_past_the_end(const Node& node) {
  const std::optional<Shape> begins = known_dims(*node.inputs[1]);
  const std::optional<Ints> ends = constant_ints(*node.inputs[2]);
  const Ints steps = constant_ints(*node.inputs[3]).value_or(Ints());
  Ints axes = iota(0, std::ssize(steps));
  std::erase_if(axes, [&](int64_t axis) {
    const auto masked = [&](const Key<int64_t>& mask) { return (node.attributes[mask] >> axis & 1) != 0; };
    if (steps[axis] < 0 || masked(attr::begin_mask) || masked(attr::shrink_axis_mask)) return true;
    if (ends && !masked(attr::end_mask) && (*ends)[axis] <= 0) return true;
    if (!begins) return false;
    const Dim &begin = (*begins)[axis], &size = node.inputs[0]->type.shape[axis];
    return (0 - begin).is_non_negative() || (size - begin - 1).is_non_negative();
  });
  return axes;
}

bool is_wide_index(const Node& node, size_t operand) {
  if (!node.input(operand) || is_data_operand(node.op, operand)) return false;
  const DType dtype = node.inputs[operand]->type.dtype;
  return is_integer(dtype) && dtype != DType::I32 && !(node.op == Op::Gather && dtype == DType::I64);
}

}  // namespace circlet
