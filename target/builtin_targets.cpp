// The targets. An operator without a row is decomposed. tests/interop/test_targets.py checks the rows against
// what LiteRT and onert really compute.
#include "target/target.h"

namespace circlet {
namespace {

namespace takes {
constexpr TypeSet f32 = TypeSet::plain(DType::F32), f16 = TypeSet::plain(DType::F16);
constexpr TypeSet i32 = TypeSet::plain(DType::I32), i64 = TypeSet::plain(DType::I64);
constexpr TypeSet i8 = TypeSet::plain(DType::I8), u8 = TypeSet::plain(DType::U8), i16 = TypeSet::plain(DType::I16);
constexpr TypeSet boolean = TypeSet::plain(DType::Bool);
constexpr TypeSet qi8 = TypeSet::quantized(DType::I8), qu8 = TypeSet::quantized(DType::U8);
constexpr TypeSet qi16 = TypeSet::quantized(DType::I16);
constexpr TypeSet q8 = qi8 | qu8;
/// With the types of biases.
constexpr TypeSet quantized = q8 | qi16 | TypeSet::quantized(DType::I32) | TypeSet::quantized(DType::I64);

constexpr TypeSet numbers = f32 | i32 | i64;
constexpr TypeSet small = i8 | u8 | i16;
constexpr TypeSet stored = numbers | small | f16 | boolean | quantized;
/// ONE has none of these, but LiteRT casts them.
constexpr TypeSet cast_only =
    TypeSet::plain(DType::F64) | TypeSet::plain(DType::BF16) | TypeSet::plain(DType::U16) | TypeSet::plain(DType::U32);
}  // namespace takes

std::vector<const Constraint*> constraints_named(const std::vector<std::string_view>& names) {
  std::vector<const Constraint*> constraints;
  constraints.reserve(names.size());
  for (const std::string_view name : names) constraints.push_back(&constraint_named(name));
  return constraints;
}

/// The constraints of all targets, and `more`.
std::vector<const Constraint*> constraints_and(const std::vector<std::string_view>& more) {
  return constraints_named(concatenated({"bias_of_rank_1", "int32_indices", "common_fused_activations",
                                         "gather_axis_not_negative", "reverse_one_axis", "no_empty_reshape"},
                                        more));
}

/// The operators that saturate in all runtimes, and `more`.
std::vector<Op> saturating_ops_and(const std::vector<Op>& more) {
  using enum Op;
  return concatenated({Div, Pow, Square, FullyConnected, Conv2D, DepthwiseConv2D, AveragePool2D, MaxPool2D}, more);
}

Tool one_compiler() {
  return {"ONE's compiler",
          {},
          constraints_named({"logical_keeps_first_shape", "constant_dimensions", "if_has_an_argument",
                             "no_float16_constants", "no_cast_only_types"})};
}

/// It runs the model to calibrate it for quantization.
Tool one_interpreter() {
  using namespace takes;
  using enum Op;
  // clang-format off
  return {
      "ONE's interpreter",
      {
          {{TopK, Range, ScatterNd},                        {}},
          {{Cast},                                          numbers | small | boolean | quantized | cast_only},
          {{Neg, FloorDiv, Sum, Select, SelectV2},          f32},
          {{Gather},                                        f32 | i32},
          {{Maximum, Minimum, PadV2, MirrorPad},            f32 | u8 | qu8},
          {{Slice},                                         f32 | u8 | q8},
          {{Pad},                                           f32 | q8},
          {{Transpose},                                     numbers | u8 | i16 | f16 | boolean | qu8 | qi16},
      },
      constraints_named({"dequantize_per_tensor"}),
  };
  // clang-format on
}

/// The operators are those that ONE's compiler imports, less those that its interpreter lacks and that have a cheap
/// decomposition. The ranks are its interpreter's. The plain types are those that LiteRT's kernels compute correctly:
/// most take 8 and 16 bits for quantized, and then abort or compute something else.
Target target_one() {
  using namespace takes;
  using enum Op;
  // clang-format off
  return {
      .name = "one",
      .rows = {
          {{Cos, Floor, Gelu, HardSwish, LeakyRelu, Logistic, Relu, Relu0To1, Relu6, Sqrt, Tanh}, f32 | quantized},
          {{Elu, Exp, Rsqrt, Square},                                     f32 | qu8 | qi16},
          {{Log, Round, Sign, Sin},                                       f32},
          {{Abs},                                                         f32 | i32 | quantized},
          {{Neg},                                                         numbers | quantized},
          {{LogicalNot},                                                  boolean},
          {{Cast, Reshape, Squeeze, ExpandDims, Shape, If, While},        stored},
          {{Quantize, Dequantize},                                        f32 | f16 | quantized},

          {{Add, Sub, Mul, FloorMod, Less, LessEqual, Greater, GreaterEqual}, numbers | quantized, 4},
          {{Div, FloorDiv, Pow},                                          f32 | i32 | quantized, 4},
          {{SquaredDifference},                                           f32 | i32 | qu8 | qi16, 4},
          {{Maximum, Minimum},                                            numbers | u8 | qu8 | qi16, 4},
          {{Equal, NotEqual},                                             numbers | boolean | quantized, 4},
          {{LogicalAnd, LogicalOr},                                       boolean, 4},
          {{Prelu},                                                       f32 | quantized, 4},
          {{Select, SelectV2},                                            stored, 4},

          {{Mean},                                                        f32 | quantized, 4},
          {{Sum, ReduceMax, ReduceProd},                                  numbers | quantized, 4},
          {{ArgMax},                                                      f32 | i32 | quantized, 4},
          {{Cumsum, TopK},                                                numbers | quantized},
          {{Softmax, LogSoftmax},                                         f32 | quantized, 4},

          {{Transpose, StridedSlice},                                     stored, 5, 1},
          {{Slice, Pad, PadV2, MirrorPad, Reverse},                       stored, 4, 1},
          {{Concatenation, Gather, Tile},                                 stored, rank_limit, 1},
          {{BroadcastTo, Fill},                                           stored, 8},
          {{Pack, Split, SplitV},                                         numbers | small | quantized},
          {{DepthToSpace, SpaceToDepth},                                  numbers | i8 | u8 | quantized},
          {{ScatterNd, Range},                                            numbers},

          {{Rope},                                                        f32, 4},
          {{FullyConnected},                                              f32 | quantized, rank_limit, 2},
          {{BatchMatMul, Conv2D, DepthwiseConv2D, TransposeConv, AveragePool2D, MaxPool2D, ResizeBilinear,
            ResizeNearest},                                               f32 | quantized, 4},
      },
      .constraints = constraints_and({"no_condition_of_rank_1", "prelu_keeps_shape"}),
      .tools = {one_compiler(), one_interpreter()},
      .saturating_ops = saturating_ops_and({Add, Sub, Mul, TransposeConv}),
      .passes = {"give_if_an_argument", "cast_float16_outputs", "copy_shared_operands", "report_extreme_constants"},
      .port_types = stored | cast_only,
      .takes_opaque = true,
  };
  // clang-format on
}

/// As measured on its CPU back end. Above many of these ranks it computes wrong values and reports nothing.
Target target_onert() {
  using namespace takes;
  using enum Op;
  // clang-format off
  return {
      .name = "onert",
      .rows = {
          {{Abs, Cos, Elu, Exp, Floor, Gelu, LeakyRelu, Log, Logistic, Relu, Relu6, Round, Rsqrt, Sin, Sqrt, Square,
            Tanh, Div, Pow, Select, Softmax, LogSoftmax},                 f32},
          {{Neg},                                                         numbers},
          {{LogicalNot},                                                  boolean},
          {{Cast, Shape},                                                 numbers | boolean},
          {{Reshape, Squeeze, ExpandDims, If, While},                     numbers | boolean | q8},
          {{Quantize},                                                    f32 | q8 | qi16},
          {{Dequantize},                                                  q8 | qi16},

          {{Add, Sub, Mul},                                               numbers | q8},
          {{Maximum, SelectV2},                                           f32, 4},
          {{Minimum, FloorDiv},                                           f32 | i32, 4},
          {{FloorMod},                                                    f32 | i64, 4},
          {{SquaredDifference},                                           f32, 4, 1},
          {{Less, LessEqual, Greater, GreaterEqual},                      numbers, 4},
          {{Equal, NotEqual},                                             numbers | boolean, 4},
          {{LogicalAnd, LogicalOr},                                       boolean, 4},

          {{Mean},                                                        f32, 4},
          {{Sum, ReduceMax, ReduceProd},                                  f32 | i32, 4},
          {{ReduceAny},                                                   boolean, 4},
          {{ArgMax, ArgMin, TopK, Range},                                 f32 | i32},

          {{Transpose},                                                   f32 | i32, 6, 1},
          {{Pack, BroadcastTo},                                           f32 | i32, 5},
          {{Concatenation, Split, Fill, DepthToSpace},                    numbers},
          {{StridedSlice},                                                numbers, 5, 1},
          {{Slice},                                                       f32, 4, 1},
          {{Pad, PadV2},                                                  f32 | q8, 4, 1},
          {{Gather},                                                      f32 | i32 | boolean},
          {{Tile, Reverse},                                               f32, 6, 1},

          {{Rope},                                                        f32, 4},
          {{FullyConnected},                                              f32, 6, 2},
          {{Conv2D, DepthwiseConv2D},                                     f32 | q8 | TypeSet::quantized(DType::I32)},
          {{BatchMatMul, AveragePool2D, MaxPool2D, ResizeBilinear, SpaceToDepth}, f32, 4},
      },
      .constraints = constraints_and({"no_quantize_to_int8", "requantize_only_sign", "dequantize_per_tensor",
                                      "no_empty_tensors", "no_constant_matmul_lhs", "reductions_keep_dims",
                                      "some_static_shapes", "no_division_by_zero", "moderate_rescaling",
                                      "no_padded_single_window", "slices_begin_inside"}),
      .saturating_ops = saturating_ops_and({}),
      .passes = {"optimize_for_onert"},
      .port_types = numbers | boolean | q8 | qi16,
      .max_port_rank = 6,
      .max_rank = 6,
      .takes_empty_inputs = false,
      .overwrites_read_outputs = true,
      .needs_output_shapes_first = true,
  };
  // clang-format on
}

Target target_npu() {
  Target npu = target_one();
  npu.name = "npu";
  npu.max_rank = 4;
  npu.needs_static_shapes = true;
  return npu;
}

}  // namespace

Target builtin_target(const std::string& name) {
  if (name == "onert") return target_onert();
  if (name == "npu") return target_npu();
  require<UsageError>(name == "one", "there is no target {}: choose one, onert or npu", quote(name));
  return target_one();
}

}  // namespace circlet
