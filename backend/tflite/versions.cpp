#include <algorithm>
#include <functional>

#include "backend/format.h"
#include "ir/ops/window.h"

namespace circlet {
namespace {

using Feature = std::function<bool(const Node&)>;

/// The operators that gained a feature in that version.
struct Revision {
  Feature is_used_by;
  int32_t version;
  std::vector<Op> ops;
};

const Type& data_type_of(const Node& node) {
  size_t operand = 0;
  while (role_of(node.op, operand) != OperandRole::Data && role_of(node.op, operand) != OperandRole::Bound) ++operand;
  return node.inputs[operand]->type;
}

Feature on(DType dtype) {
  return [dtype](const Node& node) { return data_type_of(node).dtype == dtype; };
}

Feature from_or_to(DType dtype) {
  return [dtype](const Node& node) { return data_type_of(node).dtype == dtype || node.output()->type.dtype == dtype; };
}

Feature above_rank(int64_t rank) {
  return [rank](const Node& node) { return data_type_of(node).shape.rank() > rank; };
}

template <class T>
Feature with(const Key<T>& key) {
  return [name = key.name](const Node& node) { return node.attributes.find(name) != nullptr; };
}

bool on_plain_int16(const Node& node) { return data_type_of(node).dtype == DType::I16 && !node.is_quantized(); }

bool broadcasts_above_rank_4(const Node& node) {
  return node.output()->type.shape.rank() > 4 && node.inputs[0]->type.shape != node.inputs[1]->type.shape;
}

bool has_scale_for_each_channel(const Type& type) { return type.quantization && type.quantization->is_per_axis(); }

bool converts_per_channel(const Node& node) {
  return has_scale_for_each_channel(node.inputs[0]->type) || has_scale_for_each_channel(node.output()->type);
}

/// Floats times int8 weights.
bool is_hybrid(const Node& node) { return data_type_of(node).dtype == DType::F32 && node.inputs[1]->type.quantization; }

bool is_hybrid_per_channel(const Node& node) {
  return is_hybrid(node) && has_scale_for_each_channel(node.inputs[1]->type);
}

bool is_asymmetric_hybrid(const Node& node) {
  return is_hybrid(node) && node.attributes[Key<bool>{"asymmetric_quantize_inputs"}];
}

bool scales_up(const Node& node) {
  const auto scale = [](const Value* x) { return x->type.quantization ? x->type.quantization->scales[0] : NAN; };
  return scale(node.inputs[0]) * scale(node.inputs[1]) / scale(node.output()) >= 1;
}

std::vector<Revision> revisions() {
  using enum Op;
  using enum DType;
  const Key<int64_t> bias_type{"quantized_bias_type"};
  // clang-format off
  return {
    {[](const Node&) { return true; }, 2, {BroadcastTo}},
    {on(I8),   2, {Abs, Add, ArgMax, ArgMin, AveragePool2D, BatchMatMul, Concatenation, DepthToSpace, Dequantize, Equal,
                   Exp, FloorMod, Gather, Gelu, Greater, GreaterEqual, Less, LessEqual, Log, Logistic, LogSoftmax, Maximum,
                   MaxPool2D, Mean, Minimum, MirrorPad, Mul, NotEqual, Pack, Pad, PadV2, ReduceMax, ReduceMin, ReduceProd,
                   Relu, Relu6, ResizeBilinear, ResizeNearest, Rsqrt, Select, Slice, Softmax, SpaceToDepth, Split, SplitV,
                   Sqrt, SquaredDifference, StridedSlice, Sub, Sum, Tanh, TopK, Transpose, TransposeConv}},
    {on(I8),   3, {BroadcastTo, Conv2D, DepthwiseConv2D, Fill, FloorDiv, Reverse, Tile}},
    {on(I8),   4, {FullyConnected}},
    {on(U8),   2, {Abs, Gelu, Relu}},
    {on(I16),  2, {Exp, FloorMod, LeakyRelu, Log, ReduceProd, Sqrt}},
    {on(I16),  3, {Abs, Add, AveragePool2D, BatchMatMul, BroadcastTo, Concatenation, Dequantize, Fill, FloorDiv, GatherNd,
                   GreaterEqual, Less, Logistic, MaxPool2D, Mean, MirrorPad, Pack, Pad, PadV2, ReduceMax, ReduceMin, Relu,
                   Relu6, Rsqrt, Softmax, Tanh, TopK}},
    {on(I16),  4, {Conv2D, Gather, Maximum, Minimum, Mul, NotEqual, ResizeBilinear, ResizeNearest, Slice, Split}},
    {on(I16),  5, {DepthwiseConv2D, Equal, Sub, Transpose}},
    {on(I16),  7, {FullyConnected}},
    {on_plain_int16, 4, {Abs}}, {on_plain_int16, 5, {Add}}, {on_plain_int16, 7, {Mul}},
    {on(I32),  2, {Sign}}, {on(I32), 3, {Split}}, {on(I32), 5, {Abs}},
    {on(I64),  2, {Range}}, {on(I64), 4, {Add, Sub}}, {on(I64), 5, {Mul}},
    {on(U32),  2, {SelectV2}}, {on(U32), 4, {Concatenation, Pack, Select}}, {on(U32), 6, {Slice}},
    {on(U32),  7, {Mul, StridedSlice}},
    {on(Bool), 2, {Fill, Reverse}}, {on(Bool), 3, {ArgMax, ArgMin, Gather, StridedSlice, Transpose}},
    {on(Bool), 5, {GatherNd, Pad, PadV2}},
    {on(F32),  2, {FloorDiv}},
    {on(F16),  2, {Cos, Sin}}, {on(F16), 3, {Dequantize, Gelu, Greater}}, {on(F16), 4, {Fill, Softmax}},
    {on(F16),  5, {BroadcastTo}}, {on(F16), 6, {Add, Concatenation}}, {on(F16), 8, {Mul, Slice}}, {on(F16), 9, {Transpose}},
    {from_or_to(U32), 2, {Cast}}, {from_or_to(I8), 3, {Cast}}, {from_or_to(U16), 4, {Cast}},
    {from_or_to(F16), 5, {Cast}}, {from_or_to(F64), 5, {Cast}}, {from_or_to(BF16), 7, {Cast}},
    {from_or_to(I16), 2, {Quantize}},
    {converts_per_channel, 3, {Quantize}}, {converts_per_channel, 5, {Dequantize}},

    {above_rank(4), 3, {Select}}, {above_rank(4), 4, {Pad, PadV2, StridedSlice, Transpose}}, {above_rank(4), 5, {Slice}},
    {above_rank(5), 6, {Transpose}}, {above_rank(6), 8, {Transpose}},
    {broadcasts_above_rank_4, 2, {Div}}, {broadcasts_above_rank_4, 3, {Maximum, Minimum, Sub}},

    {is_hybrid, 2, {Conv2D}}, {is_hybrid, 3, {FullyConnected}}, {is_hybrid, 4, {DepthwiseConv2D}},
    {is_hybrid_per_channel, 5, {Conv2D}}, {is_hybrid_per_channel, 6, {DepthwiseConv2D}},
    {is_hybrid_per_channel, 12, {FullyConnected}},
    {is_asymmetric_hybrid, 4, {BatchMatMul}}, {is_asymmetric_hybrid, 9, {FullyConnected}},
    {with(bias_type), 5, {TransposeConv}}, {with(bias_type), 8, {Conv2D}}, {with(bias_type), 11, {FullyConnected}},
    {scales_up, 3, {Mul}},
    {on(I4), 6, {Dequantize}}, {[](const Node& node) { return node.inputs[1]->type.dtype == I4; }, 10, {FullyConnected}},

    {[](const Node& node) { return is_grouped_convolution(node.view()); }, 6, {Conv2D}},
    {with(attr::dilation_h), 2, {DepthwiseConv2D}}, {with(attr::dilation_w), 2, {DepthwiseConv2D}},
    {with(attr::keep_num_dims), 5, {FullyConnected}},
    {[](const Node& node) { return node.input(3) != nullptr; }, 3, {TransposeConv}},
    {with(attr::activation), 4, {TransposeConv}},
    {with(attr::half_pixel_centers), 3, {ResizeBilinear, ResizeNearest}}, {with(attr::align_corners), 3, {ResizeNearest}},
    {[](const Node& node) { return node.inputs[2]->type.dtype == I64; }, 2, {DynamicUpdateSlice}},
    {on(F16), 3, {DynamicUpdateSlice}}, {on(I16), 4, {DynamicUpdateSlice}},
    {[](const Node& node) { return node.inputs[1]->type.dtype == I16; }, 4, {GatherNd}},
    {[](const Node& node) { return node.inputs[1]->type.dtype == I16; }, 6, {Gather}},
  };
  // clang-format on
}

}  // namespace

int32_t tflite_version_of(const Node& node) {
  static const std::vector<Revision> table = revisions();
  int32_t version = 1;
  for (const Revision& row : table) {
    if (row.version > version && std::ranges::count(row.ops, node.op) > 0 && row.is_used_by(node))
      version = row.version;
  }
  return version;
}

}  // namespace circlet
