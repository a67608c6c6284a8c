#include "passes/one_compat/flags.h"

#include <algorithm>

#include "ir/analysis/constants.h"

namespace circlet {
namespace {

const Node* source_node(const Node& node, size_t operand, Op op) {
  const Node* producer = node.input(operand) ? node.input(operand)->producer : nullptr;
  return producer && producer->op == op ? producer : nullptr;
}

bool is_fake_quant(const Node& node) { return op_name(node) == "FAKE_QUANT"; }
bool undoes_quantize(const Node& node) { return node.op == Op::Dequantize && source_node(node, 0, Op::Quantize); }

bool is_guarded_gather(const Node& node) {
  const Node* wrap = node.op == Op::Gather ? source_node(node, 1, Op::FloorMod) : nullptr;
  return wrap && source_node(*wrap, 0, Op::Add);
}

/// A scale of which some element is not positive, and a shift.
bool is_negative_batch_norm(const Node& node) {
  const auto has_negative = [](const Value* value) {
    return value->constant && value->type.dtype == DType::F32 &&
           std::ranges::any_of(value->constant->load().to_doubles(), [](double x) { return x <= 0; });
  };
  const auto is_shift = [](const Use& use) {
    return use.node->op == Op::Add && use.node->inputs[1 - use.operand]->constant;
  };
  return node.op == Op::Mul && std::ranges::any_of(node.output()->uses, is_shift) &&
         std::ranges::any_of(node.inputs, has_negative);
}

/// The codes of binary-coded quantization come as constant outputs, behind one that starts with this number.
bool has_binary_codes(const Graph& graph) {
  constexpr int64_t marker = -2'000'000'000 + 27;
  return std::ranges::any_of(graph.outputs(), [](const Output& output) {
    return contains(constant_ints(*output.value).value_or(Ints()), marker);
  });
}

template <bool (*Test)(const Node&)>
bool has_node(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node* node) { return Test(*node); });
}

std::vector<OneFlag> make_one_flags() {
  using enum Op;
  using enum OneFlag::Kind;
  const std::vector<Op> shift{Add, Sub}, scale{Mul, Div}, affine{Add, Sub, Mul, Div};
  // clang-format off
  return {
    {"fold_add_v2", Rewrites, "Computes a custom AddV2 of constants", {{"fold_add"}}},
    {"fold_cast", Rewrites, "Computes a CAST of a constant", {{"fold_constants", {Cast}}}},
    {"fold_densify", Rewrites, "Computes a DENSIFY", {{"fold_densify"}}},
    {"fold_dequantize", Rewrites, "Computes a DEQUANTIZE of a constant", {{"fold_dequantize"}, {"fold_constants", {Dequantize}}}},
    {"fold_dwconv", Rewrites, "Computes a DEPTHWISE_CONV_2D of constants", {{"fold_constants", {DepthwiseConv2D}}}},
    {"fold_fully_connected", Rewrites, "Computes a FULLY_CONNECTED of constants", {{"fold_constants", {FullyConnected}}}},
    {"fold_gather", Rewrites, "Computes a GATHER of constants", {{"fold_constants", {Gather}}}},
    {"fold_mul", Rewrites, "Computes a MUL of constants", {{"fold_constants", {Mul}}}},
    {"fold_reshape", Rewrites, "Computes a RESHAPE of a constant", {{"fold_constants", {Reshape}}}},
    {"fold_shape", Rewrites, "Computes a SHAPE whose dimensions are static", {{"fold_constants", {Op::Shape}}}},
    {"fold_sparse_to_dense", Rewrites, "Computes a SPARSE_TO_DENSE of constants", {{"fold_sparse_to_dense"}}},
    {"fold_squeeze", Rewrites, "Computes a SQUEEZE of a constant", {{"fold_constants", {Squeeze}}}},

    {"fuse_activation_function", Rewrites, "A RELU becomes an option of the operator before it", {{"fuse_activation"}}},
    {"fuse_add_to_fullyconnected_bias", Rewrites, "Folds a shift before FULLY_CONNECTED", {{"fold_before_layer", {FullyConnected}, shift}}},
    {"fuse_add_with_conv", Rewrites, "Folds a shift after CONV_2D", {{"fold_into_layer", shift, {Conv2D}}}},
    {"fuse_add_with_fully_connected", Rewrites, "Folds a shift after FULLY_CONNECTED", {{"fold_into_layer", shift, {FullyConnected}}}},
    {"fuse_add_with_tconv", Rewrites, "Folds a shift after TRANSPOSE_CONV", {{"fold_into_layer", shift, {TransposeConv}}}},
    {"fuse_batchnorm_with_conv", Rewrites, "Folds scale and shift after CONV_2D", {{"fold_into_layer", affine, {Conv2D}}}},
    {"fuse_batchnorm_with_dwconv", Rewrites, "Folds scale and shift after DEPTHWISE_CONV_2D", {{"fold_into_layer", affine, {DepthwiseConv2D}}}},
    {"fuse_batchnorm_with_tconv", Rewrites, "Folds scale and shift after TRANSPOSE_CONV", {{"fold_into_layer", affine, {TransposeConv}}}},
    {"fuse_preactivation_batchnorm", Rewrites, "Folds a positive scale before RELU into the next convolution, and the shift into the last", {{"scale_through_relu"}, {"fold_into_layer", shift, {Conv2D}}}},
    {"fuse_horizontal_fc_layers", Rewrites, "The sum of two FULLY_CONNECTED of one input becomes one", {{"add_parallel_layers"}}},
    {"fuse_mean_with_mean", Rewrites, "A MEAN of a MEAN becomes one", {{"compose_reductions", {Mean}}}},
    {"fuse_mul_to_fullyconnected_weights", Rewrites, "Folds a scale before FULLY_CONNECTED", {{"fold_before_layer", {FullyConnected}, scale}}},
    {"fuse_mul_with_conv", Rewrites, "Folds a scale after CONV_2D", {{"fold_into_layer", scale, {Conv2D}}}},
    {"fuse_mul_with_div", Rewrites, "Merges the constants of a MUL and a DIV", {{"merge_into_numerator"}, {"merge_scalar_factors", {Div}, {Mul}}}},
    {"fuse_mul_with_fullyconnected", Rewrites, "Folds a scale after FULLY_CONNECTED", {{"fold_into_layer", scale, {FullyConnected}}}},
    {"fuse_mul_with_rmsnorm", Rewrites, "Folds a scale after RMS_NORM", {{"scale_into_rms_norm"}}},
    {"fuse_slice_with_tconv", Rewrites, "A crop after TRANSPOSE_CONV becomes SAME padding", {{"crop_to_same"}}},
    {"fuse_transpose_with_mean", Rewrites, "Drops a TRANSPOSE before MEAN", {{"reduce_before_transpose", {Mean}}}},

    {"fuse_rope", Rewrites, "Makes ROPE where one row of angles serves all positions: ONE's runtimes read no more", {{"fuse_rope"}}},
    {"fuse_gelu", Rewrites, "Makes GELU of its erf or tanh formula", {{"fuse_gelu"}, {"merge_scalar_factors", scale, {Mul}}, {"remove_neutral_operand", {Mul}, {Gelu}}}},
    {"fuse_prelu", Rewrites, "Makes PRELU of its formula", {{"fuse_prelu"}}},
    {"fuse_rsqrt", Rewrites, "1 / SQRT becomes RSQRT", {{"fuse_rsqrt"}}},
    {"transform_min_max_to_relu6", Rewrites, "MINIMUM and MAXIMUM become RELU6", {{"clamp_to_relu", {Minimum, Maximum}, {Minimum, Maximum}}}},
    {"transform_min_relu_to_relu6", Rewrites, "MINIMUM and RELU become RELU6", {{"clamp_to_relu", {Minimum, Relu}, {Minimum, Relu}}}},
    {"transform_sqrt_div_to_rsqrt_mul", Rewrites, "A division by SQRT becomes a product with RSQRT", {{"divide_by_rsqrt"}}},
    {"replace_with_fc_gelu_fc", Rewrites, "Makes GELU where Erf reads a scaled copy of a FULLY_CONNECTED", {{"fuse_gelu_of_parallel_layers"}}},

    {"common_subexpression_elimination", Rewrites, "Merges equal operators", {{"cse"}}},
    {"remove_duplicate_const", Rewrites, "Merges equal constants", {{"deduplicate_constants"}}},
    {"remove_redundant_quantize", Rewrites, "Drops a QUANTIZE to the same parameters; two that both round stay", {{"remove_idle_quantize"}}},
    {"remove_redundant_reshape", Rewrites, "A RESHAPE of a RESHAPE becomes one", {{"compose_reshapes"}}},
    {"remove_redundant_transpose", Rewrites, "A TRANSPOSE of a TRANSPOSE becomes one or none", {{"compose_transposes"}}},
    {"remove_unnecessary_add", Rewrites, "Drops x + 0", {{"remove_neutral_operand", {Add}}}},
    {"remove_unnecessary_cast", Rewrites, "Drops a CAST to the same type", {{"remove_idle_cast"}}},
    {"remove_unnecessary_div", Rewrites, "Drops x / 1", {{"remove_neutral_operand", {Div}}}},
    {"remove_unnecessary_mul", Rewrites, "Drops x * 1", {{"remove_neutral_operand", {Mul}}}},
    {"remove_unnecessary_reshape", Rewrites, "Drops a RESHAPE to the same shape, and one that is there for an elementwise operator", {{"remove_idle_reshape"}, {"elementwise_between_reshapes"}}},
    {"remove_unnecessary_slice", Rewrites, "Drops a SLICE that takes everything", {{"idle_copy_to_reshape", {Slice}}}},
    {"remove_unnecessary_strided_slice", Rewrites, "Drops a STRIDED_SLICE that takes everything", {{"idle_copy_to_reshape", {StridedSlice}}}},
    {"remove_unnecessary_split", Rewrites, "Drops a split into one part", {{"remove_idle_split"}}},
    {"remove_unnecessary_transpose", Rewrites, "Two TRANSPOSEs around a RESHAPE become one or none", {{"transposes_across_reshape"}}},

    {"forward_reshape_to_unaryop", Rewrites, "Moves a RESHAPE behind an elementwise operator", {{"sink_reshape"}}},
    {"forward_transpose_op", Rewrites, "Moves a TRANSPOSE behind an elementwise operator or a PAD", {{"sink_transpose"}, {"sink_transpose_past_pad"}}},
    {"substitute_expand_dims_to_reshape", Rewrites, "EXPAND_DIMS becomes RESHAPE", {{"squeeze_to_reshape", {ExpandDims}}}},
    {"substitute_pack_to_reshape", Rewrites, "A PACK of one tensor becomes RESHAPE", {{"pack_to_reshape"}}},
    {"substitute_padv2_to_pad", Rewrites, "PADV2 becomes PAD if it pads with 0, or stands between RELU and MAX_POOL_2D", {{"zero_filler_to_pad"}, {"pad_pool_with_zeros"}}},
    {"substitute_splitv_to_split", Rewrites, "A SPLIT_V into equal parts becomes SPLIT", {{"even_split"}}},
    {"substitute_squeeze_to_reshape", Rewrites, "SQUEEZE becomes RESHAPE", {{"squeeze_to_reshape", {Squeeze}}}},
    {"substitute_strided_slice_to_reshape", Rewrites, "A STRIDED_SLICE that only drops axes becomes RESHAPE", {{"idle_copy_to_reshape", {StridedSlice}}}},
    {"substitute_transpose_to_reshape", Rewrites, "A TRANSPOSE that moves only axes of size 1 becomes RESHAPE", {{"transpose_to_reshape"}}},
    {"replace_non_const_fc_with_batch_matmul", Rewrites, "FULLY_CONNECTED with computed weights becomes BATCH_MATMUL", {{"fully_connected_to_matmul"}}},
    {"resolve_customop_add", Rewrites, "A custom AddV2 becomes ADD", {{"resolve_add"}}},
    {"resolve_customop_batchmatmul", Rewrites, "A custom BatchMatMulV2 becomes BATCH_MATMUL", {{"resolve_batch_matmul"}}},
    {"resolve_customop_matmul", Rewrites, "A custom MatMul becomes FULLY_CONNECTED", {{"resolve_matmul"}}},
    {"resolve_customop_max_pool_with_argmax", Rewrites, "A custom MaxPoolWithArgmax becomes MAX_POOL_2D, and ARG_MAX over each gathered window", {{"resolve_pool_with_argmax"}}},
    {"resolve_customop_splitv", Rewrites, "A custom SplitV becomes SPLIT_V", {{"resolve_split_v"}}},
    {"resolve_former_customop", Rewrites, "A custom BroadcastTo becomes BROADCAST_TO", {{"resolve_broadcast_to"}}},
    {"unroll_unidirseqlstm", Rewrites, "Unrolls each step of a float UNIDIRECTIONAL_SEQUENCE_LSTM, from a state of zeros", {{"unroll_lstm"}}},

    {"decompose_hardswish", Rewrites, "HARD_SWISH becomes ADD with RELU6, and two MULs", {{"hard_swish_by_relu6"}}},
    {"decompose_softmax", Rewrites, "SOFTMAX becomes REDUCE_MAX, SUB, EXP, SUM and DIV", {{"softmax_by_exp"}}},
    {"expand_broadcast_const", Rewrites, "Stores a constant of ADD, SUB, MUL or DIV in the shape of the result", {{"expand_constant"}}},
    {"replace_cw_mul_add_with_depthwise_conv", Rewrites, "Scale and shift by channel become DEPTHWISE_CONV_2D", {{"affine_to_depthwise_conv"}}},
    {"replace_sub_with_add", Rewrites, "x - c becomes x + (-c)", {{"subtract_by_adding"}}},

    {"disable_validation", Idle, "a graph that fails our checks is a bug of ours, and is never written"},
    {"exp_disable_sep_transposeconv_actfunc", Rewrites, "Keeps the activation of a TRANSPOSE_CONV fused, which is otherwise split off; a target still splits it"},
    {"check_rawprocessed", Idle, "it asks for a dump of MLIR, which we do not use"},
    {"unroll_rnn", Idle, "ONE's onnx2circle ignores it too"},
    {"unroll_lstm", Idle, "ONE's onnx2circle ignores it too"},
    {"experimental_disable_batchmatmul_unfold", Idle, "BATCH_MATMUL is never unfolded"},
    {"keep_io_order", Idle, "inputs and outputs always keep their order"},
    {"save_intermediate", Idle, "there is no intermediate file"},

    {"make_batchnorm_gamma_positive", Refused, "overwriting negative scales changes values", {}, has_node<is_negative_batch_norm>},
    {"fuse_bcq", Refused, "binary-coded quantization changes values", {}, has_binary_codes},
    {"remove_fakequant", Refused, "dropping FAKE_QUANT changes values", {}, has_node<is_fake_quant>},
    {"remove_gather_guard", Refused, "a GATHER without its guard is wrong for negative indices", {}, has_node<is_guarded_gather>},
    {"remove_qdq_for_mpo", Refused, "dropping QUANTIZE and DEQUANTIZE changes values", {}, has_node<undoes_quantize>},
    {"remove_quantdequant", Refused, "dropping QUANTIZE and DEQUANTIZE changes values", {}, has_node<undoes_quantize>},
  };
  // clang-format on
}

}  // namespace

std::span<const OneFlag> one_flags() {
  static const std::vector<OneFlag> flags = make_one_flags();
  return flags;
}

std::string summary_of(const OneFlag& flag) {
  switch (flag.kind) {
    case OneFlag::Kind::Idle: return fmt::format("Nothing to do: {}", flag.text);
    case OneFlag::Kind::Refused: return fmt::format("Not implemented: {}", flag.text);
    default: return std::string(flag.text);
  }
}

}  // namespace circlet
