#include "passes/quantization/quantization.h"

#include <algorithm>
#include <array>

#include "interpreter/quantization.h"
#include "ir/build/quantized.h"
#include "passes/engine/algebra.h"

namespace circlet {
namespace {

bool is_quantize(const Node& node) {
  return node.op == Op::Quantize && node.inputs[0]->type.dtype == DType::F32 &&
         !node.output()->type.quantization->is_per_axis();
}

bool is_dequantize(const Node* node) {
  return node && node->op == Op::Dequantize && node->output()->type.dtype == DType::F32 &&
         node->inputs[0]->type.quantization;
}

Rule store_signed() {
  const auto is_unsigned = [](const Value& x) {
    return x.type.dtype == DType::U8 && (x.constant || (x.producer && is_quantize(*x.producer)));
  };
  return {"store_signed", dequantizing(is_unsigned), [](const Match& m) -> Rewrite {
            Builder& builder = m.builder();
            const Value& integers = *m.root().inputs[0];
            const Type signed_type = with_other_sign(integers.type);
            if (!integers.constant) return dequantized(quantized(builder(integers.producer->inputs[0]), signed_type));
            const Expr shifted = cast(cast(builder.constant(*integers.constant), DType::I32) - 128, DType::I8);
            return dequantized(builder.constant(*shifted.value()->constant, signed_type.quantization));
          }};
}

bool dequantizes_signed_weights(const Node* node) {
  if (!is_dequantize(node)) return false;
  const Value& integers = *node->inputs[0];
  return integers.constant && unpacked(integers.type.dtype) == DType::I8 && integers.type.shape.rank() > 1;
}

/// Scales, shifts and exponents are worth more as constants than the bytes that they save.
Rule fold_quantized_parameter() {
  const auto is_parameter = [](const Value& x) {
    const Shape& shape = x.type.shape;
    return x.constant && (shape.empty() || std::ranges::count(shape, shape.elements()) > 0);
  };
  return {"fold_quantized_parameter", dequantizing(is_parameter),
          [](const Match& m) -> Rewrite { return dequantized_constant(m.input(0)); }};
}

/// A GroupNorm is decomposed between two RESHAPEs, and is recognized only if nothing stands between them.
Rule reshape_floats_before_norm() {
  const auto normalizes = [](const Use& use) { return use.node->op == Op::Norm || use.node->op == Op::Mean; };
  const auto is_normalized = [=](const Value& real) { return std::ranges::any_of(real.uses, normalizes); };
  const auto is_reshaped = [](const Value& integers) { return defining_op(&integers, Op::Reshape) != nullptr; };
  return {"reshape_floats_before_norm", dequantizing(is_reshaped).where(is_normalized), [](const Match& m) -> Rewrite {
            Builder& builder = m.builder();
            const Node& reshaping = *m.root().inputs[0]->producer;
            return builder.add(Op::Reshape, {dequantized(builder(reshaping.inputs[0])), builder(reshaping.inputs[1])});
          }};
}

Rule reshape_floats_after_norm() {
  const Pattern integers = quantizing([](const Value& real) {
                             return std::ranges::any_of(std::array{Op::Norm, Op::Mul, Op::Div},
                                                        [&](Op op) { return defining_op(&real, op) != nullptr; });
                           }).used_once();
  return {"reshape_floats_after_norm", m_reshape(integers), [=](const Match& m) -> Rewrite {
            const Expr real = m.builder()(m.node(integers).inputs[0]);
            return quantized(m.builder().add(Op::Reshape, {real, m.input(1)}), m.result().type());
          }};
}

}  // namespace

bool has_dequantize(const Graph& graph) { return std::ranges::any_of(graph.nodes(), is_dequantize); }

bool make_quantization_signed(Graph& graph, PassContext& context) {
  return std::ranges::any_of(graph.nodes(), dequantizes_signed_weights) &&
         pattern_pass({store_signed()})(graph, context);
}

Rules float_remainder_rules() {
  return {fold_quantized_parameter(), reshape_floats_before_norm(), reshape_floats_after_norm()};
}

Pattern quantizing(const Pattern::Test& test) {
  return m_any_op({Op::Quantize}).where([=](const Value& x) {
    return is_quantize(*x.producer) && test(*x.producer->inputs[0]);
  });
}

Pattern dequantizing(const Pattern::Test& test) {
  return m_any_op({Op::Dequantize}).where([=](const Value& x) {
    return is_dequantize(x.producer) && test(*x.producer->inputs[0]);
  });
}

Expr quantized_source(Expr real) {
  const Node* node = real.value()->producer;
  return is_dequantize(node) ? real.builder()(node->inputs[0]) : Expr();
}

Rule quantizing_rule(std::string name, const Pattern& real,
                     const std::function<Expr(const Match&, const Type&)>& rewrite) {
  const auto is_computed = [](const Value& x) { return x.producer && x.producer->outputs.size() == 1; };
  return {std::move(name), quantizing(is_computed), [=](const Match& outer) -> Rewrite {
            Expr result;
            if (byte_width(outer.result().dtype()) > 2) return {};
            Match::find(real, *outer.root().inputs[0]->producer, outer.builder(),
                        [&](const Match& m) { return static_cast<bool>(result = rewrite(m, outer.result().type())); });
            return result;
          }};
}

Expr dequantized_constant(Expr integers) {
  return integers.builder().constant(*dequantized_value(*integers.value()).constant);
}

Expr requantized(Expr integers, const Type& like) {
  const double factor = scale_of(integers.type()) / scale_of(like);
  if (byte_width(integers.dtype()) == byte_width(like.dtype))
    return is_fixed_point_factor(factor) ? quantized(integers, like) : Expr();
  // Eight bits leave room for a larger factor. LiteRT goes between uint8 and int16 only through int8.
  if (factor > (like.dtype == DType::I16 ? 1 << 20 : 64)) return {};
  if (integers.dtype() == DType::U8) integers = quantized(integers, with_other_sign(integers.type()));
  return quantized(like.dtype == DType::U8 ? quantized(integers, with_other_sign(like)) : integers, like);
}

Expr add_quantized(Op op, const std::vector<Expr>& operands, const Attributes& attributes, const Type& like) {
  Node node{.op = op, .attributes = attributes};
  for (const Expr& operand : operands) node.inputs.push_back(operand.value());
  const Shape shape = infer_types(node.view())[0].shape;
  return operands[0].builder().add_declared(std::move(node), {like.with(shape)})[0];
}

}  // namespace circlet
