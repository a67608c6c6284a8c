#include "passes/qdq/qdq.h"

#include <algorithm>
#include <array>

#include "ir/build/quantized.h"
#include "passes/engine/algebra.h"
#include "target/target_file.h"

namespace circlet {
namespace {

bool is_quantize(const Node& node) {
  return node.op == Op::Quantize && node.inputs[0]->type.dtype == DType::F32 &&
         !node.output()->type.quantization->is_per_axis();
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
          [](const Match& m) -> Rewrite { return quantizer::dequantized_constant(m.input(0)); }};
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

Rule quantizing_rule(std::string name, const Pattern& real,
                     const std::function<Rewrite(const Match&, const Type&)>& rewrite) {
  const auto is_computed = [](const Value& x) { return x.producer && x.producer->outputs.size() == 1; };
  return {std::move(name), quantizing(is_computed), [=](const Match& outer) {
            Rewrite result;
            if (byte_width(outer.result().dtype()) > 2) return result;
            Match::find(real, *outer.root().inputs[0]->producer, outer.builder(),
                        [&](const Match& m) { return !(result = rewrite(m, outer.result().type())).results.empty(); });
            return result;
          }};
}

const Target& litert_target() {
  static const std::shared_ptr<const Target> litert = load_target(default_tflite_target);
  return *litert;
}

Expr safely_requantized(Expr integers, const Type& like, const Target& target) {
  const double factor = scale_of(integers.type()) / scale_of(like);
  // Eight bits leave room for a larger factor.
  const bool widens = byte_width(integers.dtype()) < byte_width(like.dtype);
  return is_fixed_point_factor(widens ? factor / (1 << 14) : factor) ? quantizer::requantized(integers, like, target)
                                                                     : Expr();
}

}  // namespace circlet
