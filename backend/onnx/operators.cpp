// The table from the operators of the IR to those of ONNX.
#include <algorithm>

#include "backend/onnx/emitter.h"
#include "ir/analysis/constants.h"
#include "ir/build/quantized.h"
#include "ir/ops/normalization.h"
#include "ir/ops/pinned.h"
#include "ir/ops/slicing.h"

namespace circlet::onnx_writer {
namespace {

constexpr int64_t yes = 1, farthest = INT32_MAX;

int64_t flag(bool value) { return value ? 1 : 0; }
Wire* index(Emitter& e, int64_t value) { return e.constant(Tensor::of<int64_t>({}, {value})); }

Ints known_ints(const Emitter& e, size_t operand) {
  const std::optional<Ints> values = constant_ints(e.operand(operand));
  require<Unsupported>(values.has_value(), "its operand {} must be a constant", operand);
  return *values;
}

/// ONNX's positions and sizes are int64.
Wire* in_type_of(Emitter& e, Wire* x, const Value& result) {
  return result.type.dtype == DType::I64 ? x : e.cast(x, result.type.dtype);
}

// Arithmetic.

Wire* emit_cast(Emitter& e) {
  const Type& result = e.node().output()->type;
  for (const Type& type : {e.operand(0).type, result}) {
    require<Unsupported>(!type.quantization || holds_whole_numbers(type), "it ignores the scale of {}", type);
  }
  return e.cast(e.input(0), real_dtype(result));
}

Wire* emit_dequantize(Emitter& e) {
  const DType result = e.node().output()->type.dtype;
  return real_dtype(e.operand(0).type) == result ? e.input(0) : e.cast(e.input(0), result);
}

/// Of floats, Mod gives only the remainder with the sign of the dividend.
Wire* emit_floor_mod(Emitter& e) {
  if (!is_float(real_dtype(e.operand(0).type))) return e.add("Mod", e.inputs());
  Wire *divisor = e.input(1), *rest = e.add("Mod", e.inputs(), {{"fmod", yes}});
  Wire* opposes = e.add("Less", {e.add("Mul", {rest, e.add("Sign", {divisor})}), e.number(0)});
  return e.add("Where", {opposes, e.add("Add", {rest, divisor}), rest});
}

Wire* emit_floor_div(Emitter& e) {
  if (is_float(real_dtype(e.operand(0).type))) return e.add("Floor", {e.add("Div", e.inputs())});
  return e.add("Div", {e.add("Sub", {e.input(0), emit_floor_mod(e)}), e.input(1)});
}

Wire* emit_gelu(Emitter& e) {
  e.require_opset(20);
  return e.add("Gelu", e.inputs(), {{"approximate", e[attr::approximate] ? "tanh" : "none"}});
}

Wire* emit_clamp(Emitter& e) { return e.clamped(e.input(0), info(e.node().op).sensitive_to); }

// Along axes.

auto reduction(const char* type) {
  return [type](Emitter& e) {
    const Ints axes = resolve_axes(known_ints(e, 1), e.operand(0).type.shape.rank());
    if (axes.empty()) return e.add("Identity", {e.input(0)});
    return e.add(type, {e.input(0), e.ints(axes)}, {{"keepdims", flag(e[attr::keep_dims])}});
  };
}

auto search(const char* type) {
  return [type](Emitter& e) {
    Wire* found = e.add(type, {e.input(0)}, {{"axis", known_ints(e, 1).at(0)}, {"keepdims", flag(false)}});
    return in_type_of(e, found, *e.node().output());
  };
}

Wire* emit_softmax(Emitter& e) {
  const bool takes_log = operator_of(e.node()) == Op::LogSoftmax;
  Wire* x = takes_log || e[attr::beta] == 1 ? e.input(0) : e.add("Mul", {e.input(0), e.number(e[attr::beta])});
  return e.add(takes_log ? "LogSoftmax" : "Softmax", {x}, {{"axis", is_pinned(e.node()) ? e[attr::axis] : -1}});
}

Wire* emit_cumsum(Emitter& e) {
  return e.add("CumSum", {e.input(0), e.scalar_input(1)},
               {{"exclusive", flag(e[attr::exclusive])}, {"reverse", flag(e[attr::reverse])}});
}

Wires emit_top_k(Emitter& e) {
  const std::optional<Ints> known = constant_ints(e.operand(1));
  Wire* count = known ? e.ints(*known) : e.add("Reshape", {e.int64_input(1), e.ints({1})});
  const Wires found = e.add_many("TopK", {e.input(0), count}, 2);
  return {found[0], in_type_of(e, found[1], *e.node().outputs[1])};
}

auto norm(const char* type, int64_t opset) {
  return [=](Emitter& e) {
    const Op op = operator_of(e.node());
    AttributeProtos attributes{{"epsilon", e[attr::epsilon]}};
    if (op == Op::LayerNorm) attributes.push_back({"axis", e[attr::axis]});
    if (op == Op::GroupNorm) attributes.push_back({"num_groups", std::max<int64_t>(e[attr::groups], 1)});
    Wires operands = e.inputs();
    for (size_t i = 1; is_pinned(e.node()) && i < operands.size(); ++i) {
      // One number serves a dynamic count of channels.
      if (e.operand(i).type.shape == Shape{e.shape()[1]}) continue;
      Wire* channels = e.add("Shape", {operands[0]}, {{"start", int64_t{1}}, {"end", int64_t{2}}});
      operands[i] = e.add("Expand", {operands[i], channels});
    }
    e.require_opset(opset);
    return e.add(type, operands, attributes);
  };
}

// Movement.

Wire* emit_reshape(Emitter& e) {
  const bool is_static = e.shape().is_static();
  const std::optional<Ints> known = is_static ? e.shape().extents() : constant_ints(e.operand(1));
  // Without it, a 0 would stand for the dimension of the input.
  const AttributeProtos attributes(flag(!known || contains(*known, 0)), {"allowzero", yes});
  return e.add("Reshape", {e.input(0), known ? e.ints(*known) : e.int64_input(1)}, attributes);
}

Wire* emit_squeeze(Emitter& e) {
  return e.add("Squeeze", {e.input(0), e[attr::squeeze_dims].empty() ? nullptr : e.ints(e[attr::squeeze_dims])});
}

Wire* emit_pack(Emitter& e) {
  Wires parts = e.inputs();
  for (Wire*& part : parts) part = e.rounded(e.add("Unsqueeze", {part, e.ints({e[attr::axis]})}));
  return e.add("Concat", parts, {{"axis", e[attr::axis]}});
}

Wires emit_split(Emitter& e) {
  const Node& node = e.node();
  const int64_t axis = resolve_axis(known_ints(e, operand_index(node.op, OperandRole::Axes)).at(0), e.shape().rank());
  Wire* x = e.input(input_operand(node.op));
  Shape sizes;
  for (const Value* part : node.outputs) sizes.push_back(part->type.shape[axis]);
  if (node.op == Op::Split && !sizes.is_static())
    return e.add_many("Split", {x}, sizes.size(), {{"axis", axis}, {"num_outputs", sizes.rank()}});
  return e.add_many("Split", {x, e.ints(sizes.extents())}, sizes.size(), {{"axis", axis}});
}

/// For a SLICE or STRIDED_SLICE whose bounds are all known. Null for any other.
Wire* known_slice(Emitter& e) {
  Ints starts, ends, axes, steps, dropped;
  for (int64_t axis = -1; const auto& [begin, count, step, is_dropped] : slice_ranges(e.node().view())) {
    if (++axis; is_dropped) dropped.push_back(axis);
    if (begin == 0 && step == 1 && count == e.operand(0).type.shape[axis]) continue;
    if (!begin.is_static() || !count.is_static()) return nullptr;
    const int64_t first = count == 0 ? 0 : begin.value(), last = first + (count.value() - 1) * step;
    const int64_t end = count == 0 ? 0 : last + (step > 0 ? 1 : -1);
    starts.push_back(first), ends.push_back(end < 0 ? -farthest : end), axes.push_back(axis), steps.push_back(step);
  }
  Wire* x = e.input(0);
  if (axes.empty() && dropped.empty()) return e.add("Identity", {x});
  if (!axes.empty()) x = e.add("Slice", {x, e.ints(starts), e.ints(ends), e.ints(axes), e.ints(steps)});
  return dropped.empty() ? x : e.add("Squeeze", {axes.empty() ? x : e.rounded(x), e.ints(dropped)});
}

Wire* emit_slice(Emitter& e) {
  if (Wire* known = known_slice(e)) return known;
  Wire *starts = e.int64_input(1), *sizes = e.int64_input(2);
  Wire* ends = e.add("Where", {e.add("Less", {sizes, index(e, 0)}), index(e, farthest), e.add("Add", {starts, sizes})});
  return e.add("Slice", {e.input(0), starts, ends});
}

/// The bounds in that operand, with `whole` in place of those that `mask` has a bit for.
Wire* masked_bounds(Emitter& e, size_t operand, int64_t mask, const Ints& whole) {
  Ints masked(whole.size()), known = constant_ints(e.operand(operand)).value_or(Ints());
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    masked[axis] = mask >> axis & 1;
    if (masked[axis] != 0 && !known.empty()) known[axis] = whole[axis];
  }
  if (!known.empty()) return e.ints(known);
  Wire* is_masked = e.constant(Tensor::of({std::ssize(masked)}, masked).converted(DType::Bool));
  return e.add("Where", {is_masked, e.ints(whole), e.int64_input(operand)});
}

/// An axis that is dropped is first taken whole, and then gathered from.
Wire* emit_strided_slice(Emitter& e) {
  if (Wire* known = known_slice(e)) return known;
  const int64_t dropped = e[attr::shrink_axis_mask];
  Ints steps = known_ints(e, 3), firsts, lasts;
  for (size_t axis = 0; axis < steps.size(); ++axis) {
    if ((dropped >> axis & 1) != 0) steps[axis] = 1;
    firsts.push_back(steps[axis] > 0 ? 0 : -1);
    lasts.push_back(steps[axis] > 0 ? farthest : -farthest);
  }
  Wire* y = e.add("Slice", {e.input(0), masked_bounds(e, 1, e[attr::begin_mask] | dropped, firsts),
                            masked_bounds(e, 2, e[attr::end_mask] | dropped, lasts), e.ints(iota(0, std::ssize(steps))),
                            e.ints(steps)});
  for (int64_t axis = std::ssize(steps) - 1; axis >= 0; --axis) {
    if ((dropped >> axis & 1) == 0) continue;
    Wire* position = e.add("Gather", {masked_bounds(e, 1, e[attr::begin_mask], firsts), index(e, axis)});
    y = e.add("Gather", {e.rounded(y), position}, {{"axis", axis}});
  }
  return y;
}

Wire* emit_reverse(Emitter& e) {
  const Ints axes = resolve_axes(known_ints(e, 1), e.shape().rank());
  if (axes.empty()) return e.add("Identity", {e.input(0)});
  Wire* backwards = e.ints(Ints(axes.size(), -1));
  return e.add("Slice", {e.input(0), backwards, e.ints(Ints(axes.size(), -farthest)), e.ints(axes), backwards});
}

/// ONNX lists all pads in front, and then all behind.
Wire* emit_pad(Emitter& e) {
  Ints order;
  for (const int64_t side : {0, 1}) {
    for (int64_t axis = 0; axis < e.shape().rank(); ++axis) order.push_back(2 * axis + side);
  }
  const std::optional<Ints> known = constant_ints(e.operand(1));
  Wire* pads = known ? e.ints(gathered(*known, order))
                     : e.add("Gather", {e.add("Reshape", {e.int64_input(1), e.ints({-1})}), e.ints(order)});
  const Op op = e.node().op;
  if (op != Op::MirrorPad) return e.add("Pad", {e.input(0), pads, op == Op::PadV2 ? e.scalar_input(2) : nullptr});
  const bool reflects = e[attr::mirror_mode] == MirrorMode::Reflect;
  require<Unsupported>(reflects || (known && std::ranges::max(*known) <= 1), "ONNX has no symmetric padding");
  return e.add("Pad", {e.input(0), pads}, {{"mode", reflects ? "reflect" : "edge"}});
}

Wire* emit_scatter(Emitter& e) {
  Wire* zeros = e.add("Expand", {e.number(0), e.int64_input(2)});
  return e.add("ScatterND", {zeros, e.int64_input(0), e.input(1)}, {{"reduction", "add"}});
}

// Layers and images.

Wire* emit_matmul(Emitter& e) {
  const bool keeps_sign = e.options().signed_wide_factors && e.operand(1).type.dtype == DType::I16;
  return e.add("MatMul", {e.input(0), keeps_sign ? e.signed_input(1) : e.input(1)});
}

AttributeProtos window_attributes(const Emitter& e, const Ints& kernel) {
  return {{"kernel_shape", kernel},
          {"strides", Ints{e[attr::stride_h], e[attr::stride_w]}},
          e[attr::pads].empty() ? AttributeProto{"auto_pad", "SAME_UPPER"} : AttributeProto{"pads", e[attr::pads]}};
}

Wire* emit_conv(Emitter& e) {
  const Ints filter = e.operand(1).type.shape.extents();
  const Op op = operator_of(e.node());
  const int64_t groups = op == Op::DepthwiseConv2D                ? filter[0] / e[attr::depth_multiplier]
                         : e.operand(0).type.shape[1].is_static() ? e.operand(0).type.shape[1].value() / filter[1]
                                                                  : 1;
  return e.add("Conv", e.inputs(),
               concatenated(window_attributes(e, {filter[2], filter[3]}),
                            {{"dilations", Ints{e[attr::dilation_h], e[attr::dilation_w]}}, {"group", groups}}));
}

Wire* emit_conv_transpose(Emitter& e) {
  const Ints kernel = e.operand(1).type.shape.part(2, 4).extents();
  return e.add("ConvTranspose", {e.input(2), e.input(1), e.input(3)},
               concatenated(window_attributes(e, kernel), {{"output_padding", e[attr::output_padding]}}));
}

Wire* emit_pool(Emitter& e) {
  const AttributeProtos window = window_attributes(e, {e[attr::filter_height], e[attr::filter_width]});
  if (operator_of(e.node()) == Op::MaxPool2D) return e.add("MaxPool", e.inputs(), window);
  return e.add("AveragePool", e.inputs(), concatenated(window, {{"count_include_pad", flag(e[attr::counts_pads])}}));
}

/// A RESIZE_NEAREST_NEIGHBOR that is pinned repeats each pixel.
Wire* emit_resize(Emitter& e) {
  const bool is_linear = operator_of(e.node()) == Op::ResizeBilinear;
  const char* transformation = e[attr::align_corners]                     ? "align_corners"
                               : is_linear && e[attr::half_pixel_centers] ? "half_pixel"
                                                                          : "asymmetric";
  AttributeProtos attributes{{"mode", is_linear ? "linear" : "nearest"},
                             {"coordinate_transformation_mode", transformation}};
  if (!is_linear) attributes.push_back({"nearest_mode", "floor"});
  Wire* sizes = e.shape().is_static()
                    ? e.ints(e.shape().extents())
                    : e.add("Concat", {e.add("Shape", {e.input(0)}, {{"end", int64_t{2}}}), e.int64_input(1)},
                            {{"axis", int64_t{0}}});
  return e.add("Resize", {e.input(0), nullptr, nullptr, sizes}, attributes);
}

auto shuffle(const char* type) {
  return [type](Emitter& e) { return e.add(type, e.inputs(), {{"blocksize", e[attr::block_size]}}); };
}

// Control flow.

/// Only the rank is declared, since a shape may differ between branches and between iterations.
GraphProto::Port inner_port(Wire* wire, const Type& type) {
  Shape shape = type.shape;
  std::ranges::generate(shape, Dim::unknown);
  return {wire, real_dtype(type), shape};
}

Wires emit_if(Emitter& e) {
  const std::vector<const Value*>& results = e.node().outputs;
  const auto branch = [&, arguments = e.inputs(1)](const Key<int64_t>& key) {
    const auto graph = std::make_shared<GraphProto>(GraphProto{"branch"});
    for (size_t i = 0; Wire * result : e.inline_graph(e[key], arguments, *graph))
      graph->outputs.push_back(inner_port(result, results[i++]->type));
    return graph;
  };
  return e.add_many("If", {e.scalar_input(0)}, results.size(),
                    {{"then_branch", branch(attr::then_graph)}, {"else_branch", branch(attr::else_graph)}});
}

/// The condition is computed once before the loop, and again at the end of its body.
Wires emit_while(Emitter& e) {
  const auto goes_on = [&](const Wires& state, GraphProto& graph) {
    Wire *answer = e.inline_graph(e[attr::condition_graph], state, graph)[0], *scalar = e.add_wire("condition");
    graph.nodes.push_back({"Reshape", {answer, e.ints({})}, {scalar}, {}});
    return scalar;
  };
  const std::vector<const Value*>& results = e.node().outputs;
  const auto body = std::make_shared<GraphProto>(GraphProto{"body"});
  body->inputs = {{e.add_wire("iteration"), DType::I64, {}}, {e.add_wire("condition"), DType::Bool, {}}};
  Wires state;
  for (const Value* result : results)
    body->inputs.push_back(inner_port(state.emplace_back(e.add_wire("state")), result->type));
  state = e.inline_graph(e[attr::body_graph], state, *body);
  body->outputs = {{goes_on(state, *body), DType::Bool, {}}};
  for (size_t i = 0; i < state.size(); ++i) body->outputs.push_back(inner_port(state[i], results[i]->type));
  const Wires start = e.inputs();
  return e.add_many("Loop", concatenated({nullptr, goes_on(start, e.graph())}, start), state.size(), {{"body", body}});
}

struct Row {
  /// ONNX's operator of that name takes the same operands.
  Row(Op op, const char* type) : Row(op, [type](Emitter& e) { return e.add(type, e.inputs()); }) {}
  template <std::invocable<Emitter&> Emit>
  Row(Op op, Emit function, bool needs_pin = false)
      : op(op), needs_pin(needs_pin), emit([function](Emitter& e) { return Wires{function(e)}; }) {}

  Op op;
  /// Whether ONNX has it only in the layout that a pinned node has.
  bool needs_pin;
  std::function<Wires(Emitter&)> emit;
};

const std::vector<Row>& operator_table() {
  using enum Op;
  constexpr bool pinned = true;
  // clang-format off
  static const std::vector<Row> table{
    {Abs, "Abs"}, {Ceil, "Ceil"}, {Cos, "Cos"}, {Elu, "Elu"}, {Erf, "Erf"}, {Exp, "Exp"}, {Floor, "Floor"},
    {HardSwish, "HardSwish"}, {Log, "Log"}, {Logistic, "Sigmoid"}, {Neg, "Neg"}, {Round, "Round"}, {Sign, "Sign"},
    {Sin, "Sin"}, {Sqrt, "Sqrt"}, {Tanh, "Tanh"},
    {Relu, emit_clamp}, {Relu0To1, emit_clamp}, {Relu6, emit_clamp}, {ReluN1To1, emit_clamp},
    {Gelu,              emit_gelu},
    {LeakyRelu,         [](Emitter& e) { return e.add("LeakyRelu", e.inputs(), {{"alpha", e[attr::alpha]}}); }},
    {Rsqrt,             [](Emitter& e) { return e.add("Reciprocal", {e.add("Sqrt", e.inputs())}); }},
    {Square,            [](Emitter& e) { return e.add("Mul", {e.input(0), e.input(0)}); }},
    {Cast,              emit_cast},
    {Quantize,          [](Emitter& e) { return e.input(0); }},
    {Dequantize,        emit_dequantize},

    {Add, "Add"}, {Sub, "Sub"}, {Mul, "Mul"}, {Div, "Div"}, {Maximum, "Max"}, {Minimum, "Min"}, {Pow, "Pow"},
    {Prelu, "PRelu"}, {FloorDiv, emit_floor_div}, {FloorMod, emit_floor_mod},
    {Equal, "Equal"}, {Less, "Less"}, {LessEqual, "LessOrEqual"}, {Greater, "Greater"}, {GreaterEqual, "GreaterOrEqual"},
    {LogicalAnd, "And"}, {LogicalOr, "Or"}, {LogicalNot, "Not"}, {SelectV2, "Where"},
    {NotEqual,          [](Emitter& e) { return e.add("Not", {e.add("Equal", e.inputs())}); }},

    {Mean, reduction("ReduceMean")}, {Sum, reduction("ReduceSum")}, {ReduceProd, reduction("ReduceProd")},
    {ReduceMax, reduction("ReduceMax")}, {ReduceMin, reduction("ReduceMin")},
    {ArgMax, search("ArgMax")}, {ArgMin, search("ArgMin")}, {TopK, emit_top_k}, {Cumsum, emit_cumsum},
    {Softmax, emit_softmax}, {LogSoftmax, emit_softmax},
    {LayerNorm,         norm("LayerNormalization", 17)},
    {RmsNorm,           norm("RMSNormalization", 23)},
    {InstanceNorm,      norm("InstanceNormalization", 6), pinned},
    {GroupNorm,         norm("GroupNormalization", 21), pinned},

    {Reshape, emit_reshape}, {Squeeze, emit_squeeze}, {Pack, emit_pack}, {Split, emit_split}, {SplitV, emit_split},
    {Slice, emit_slice}, {StridedSlice, emit_strided_slice}, {Reverse, emit_reverse}, {ScatterNd, emit_scatter},
    {Pad, emit_pad}, {PadV2, emit_pad}, {MirrorPad, emit_pad},
    {ExpandDims,        [](Emitter& e) { return e.add("Unsqueeze", {e.input(0), e.ints(known_ints(e, 1))}); }},
    {Transpose,         [](Emitter& e) { return e.add("Transpose", {e.input(0)}, {{"perm", known_ints(e, 1)}}); }},
    {Concatenation,     [](Emitter& e) { return e.add("Concat", e.inputs(), {{"axis", e[attr::axis]}}); }},
    {Gather,            [](Emitter& e) { return e.add("Gather", e.inputs(), {{"axis", e[attr::axis]}}); }},
    {GatherNd,          [](Emitter& e) { return e.add("GatherND", {e.input(0), e.int64_input(1)}); }},
    {BroadcastTo,       [](Emitter& e) { return e.add("Expand", {e.input(0), e.int64_input(1)}); }},
    {Tile,              [](Emitter& e) { return e.add("Tile", {e.input(0), e.int64_input(1)}); }},
    {Fill,              [](Emitter& e) { return e.add("Expand", {e.scalar_input(1), e.int64_input(0)}); }},
    {Range,             [](Emitter& e) { return e.add("Range", {e.scalar_input(0), e.scalar_input(1), e.scalar_input(2)}); }},
    {Shape,             [](Emitter& e) { return in_type_of(e, e.add("Shape", e.inputs()), *e.node().output()); }},

    {FullyConnected,    [](Emitter& e) { return e.add("Gemm", e.inputs(), {{"transB", yes}}); }, pinned},
    {BatchMatMul,       emit_matmul, pinned},
    {Conv2D, emit_conv, pinned}, {DepthwiseConv2D, emit_conv, pinned}, {TransposeConv, emit_conv_transpose, pinned},
    {AveragePool2D, emit_pool, pinned}, {MaxPool2D, emit_pool, pinned},
    {ResizeBilinear, emit_resize, pinned}, {ResizeNearest, emit_resize, pinned},
    {DepthToSpace, shuffle("DepthToSpace"), pinned}, {SpaceToDepth, shuffle("SpaceToDepth"), pinned},

    {If, emit_if}, {While, emit_while},
  };
  // clang-format on
  return table;
}

}  // namespace

Wires emit_operator(Emitter& e) {
  const auto row = std::ranges::find(operator_table(), operator_of(e.node()), &Row::op);
  require<Unsupported>(row != operator_table().end(), "Circlet does not write this operator as ONNX");
  require<Unsupported>(!row->needs_pin || is_pinned(e.node()), "Circlet does not write it as ONNX with these shapes");
  return row->emit(e);
}

}  // namespace circlet::onnx_writer
