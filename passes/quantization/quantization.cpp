#include "passes/quantization/quantization.h"

#include <algorithm>
#include <array>

#include "interpreter/quantization.h"
#include "ir/quantized.h"
#include "passes/engine/algebra.h"
#include "passes/simplify/simplify.h"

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
            const Value& stored = *m.root().inputs[0];
            const Type twin = with_other_sign(stored.type);
            if (!stored.constant) return dequantized(quantized(builder(stored.producer->inputs[0]), twin));
            const Expr shifted = cast(cast(builder.constant(*stored.constant), DType::I32) - 128, DType::I8);
            return dequantized(builder.constant(*shifted.value()->constant, twin.quantization));
          }};
}

bool dequantizes_signed_weights(const Node* node) {
  if (!is_dequantize(node)) return false;
  const Value& stored = *node->inputs[0];
  return stored.constant && stored.type.dtype == DType::I8 && stored.type.shape.rank() > 1;
}

/// Scales, shifts and exponents are worth more as constants than the bytes that they save.
Rule fold_quantized_parameter() {
  const auto is_parameter = [](const Value& x) {
    const Shape& shape = x.type.shape;
    return x.constant && (shape.empty() || std::ranges::count(shape, shape.elements()) > 0);
  };
  return {"fold_quantized_parameter", dequantizing(is_parameter),
          [](const Match& m) -> Rewrite { return real_constant(m.input(0)); }};
}

/// A GroupNorm is spelled between two RESHAPEs, and is recognized only if nothing stands between them.
Rule reshape_floats_before_norm() {
  const auto normalizes = [](const Use& use) { return use.node->op == Op::Norm || use.node->op == Op::Mean; };
  const auto is_normalized = [=](const Value& real) { return std::ranges::any_of(real.uses, normalizes); };
  const auto is_reshaped = [](const Value& stored) { return plain_producer(&stored, Op::Reshape) != nullptr; };
  return {"reshape_floats_before_norm", dequantizing(is_reshaped).where(is_normalized), [](const Match& m) -> Rewrite {
            Builder& builder = m.builder();
            const Node& reshaping = *m.root().inputs[0]->producer;
            return builder.add(Op::Reshape, {dequantized(builder(reshaping.inputs[0])), builder(reshaping.inputs[1])});
          }};
}

Rule reshape_floats_after_norm() {
  const Pattern stored = quantizing([](const Value& real) {
                           return std::ranges::any_of(std::array{Op::Norm, Op::Mul, Op::Div},
                                                      [&](Op op) { return plain_producer(&real, op) != nullptr; });
                         }).used_once();
  return {"reshape_floats_after_norm", reshaped(stored), [=](const Match& m) -> Rewrite {
            const Expr real = m.builder()(m.node(stored).inputs[0]);
            return quantized(m.builder().add(Op::Reshape, {real, m.input(1)}), m.result().type());
          }};
}

/// The pass, for a graph in which some node passes `test`.
Pass where_any(bool (*test)(const Node*), const Pass& pass) {
  return {pass.name, [=](Graph& graph, Journal& journal) {
            return std::ranges::any_of(graph.nodes(), test) && pass.run(graph, journal);
          }};
}

}  // namespace

std::vector<Stage> quantization_stages() {
  const auto rewrite = [](std::string name, const Rules& first, const Rules& second) {
    return where_any(is_dequantize, rewriting(std::move(name), joined(first, second)));
  };
  const Pass share = where_any(is_dequantize, share_common_subexpressions());
  const Pass tidy = rewrite("tidy", folding_rules(), reshape_rules());
  const Rules baring{fold_quantized_parameter(), reshape_floats_before_norm(), reshape_floats_after_norm()};
  return {
      // Kernels want activations and weights of one type.
      {where_any(dequantizes_signed_weights, rewriting("store_signed", {store_signed()})), share},
      {rewrite("prepare_layers", rectifier_rules(), padding_rules())},
      {rewrite("quantize", quantized_movement_rules(), quantized_operator_rules()), tidy, share},
      {rewrite("bare_float_remainder", baring, arithmetic_rules()), tidy, share},
  };
}

Pattern quantizing(const Pattern::Test& test) {
  return any_node({Op::Quantize}).where([=](const Value& x) {
    return is_quantize(*x.producer) && test(*x.producer->inputs[0]);
  });
}

Pattern dequantizing(const Pattern::Test& test) {
  return any_node({Op::Dequantize}).where([=](const Value& x) {
    return is_dequantize(x.producer) && test(*x.producer->inputs[0]);
  });
}

Expr stored_behind(Expr real) {
  const Node* node = real.value()->producer;
  return is_dequantize(node) ? real.builder()(node->inputs[0]) : Expr();
}

Rule quantizing_rule(std::string name, const Pattern& real,
                     const std::function<Expr(const Match&, const Type&)>& rewrite) {
  const auto is_computed = [](const Value& x) { return x.producer && x.producer->outputs.size() == 1; };
  return {std::move(name), quantizing(is_computed), [=](const Match& outer) -> Rewrite {
            Expr result;
            if (byte_width(outer.result().dtype()) != 1) return {};
            Match::find(real, *outer.root().inputs[0]->producer, outer.builder(),
                        [&](const Match& m) { return static_cast<bool>(result = rewrite(m, outer.result().type())); });
            return result;
          }};
}

Type with_other_sign(const Type& type) {
  const bool is_signed = type.dtype == DType::I8;
  Quantization shifted = *type.quantization;
  for (int64_t& zero_point : shifted.zero_points) zero_point += is_signed ? 128 : -128;
  return {is_signed ? DType::U8 : DType::I8, type.shape, std::make_shared<const Quantization>(std::move(shifted))};
}

Expr real_constant(Expr stored) {
  const Constant& integers = *stored.value()->constant;
  const auto make = [integers, grid = stored.type().quantization] {
    return dequantize(integers.load(), *grid, DType::F32);
  };
  return stored.builder().constant(Constant(DType::F32, integers.extents(), make, integers.steps() + 1));
}

Expr add_quantized(Op op, const std::vector<Expr>& operands, const Attributes& attributes, const Type& like) {
  Node node{.op = op, .attributes = attributes};
  for (const Expr& operand : operands) node.inputs.push_back(operand.value());
  const Shape shape = infer_types(node.application())[0].shape;
  return operands[0].builder().add_declared(std::move(node), {like.with(shape)})[0];
}

}  // namespace circlet
