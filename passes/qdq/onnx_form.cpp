// ONE's converter leaves ONNX's QuantizeLinear and DequantizeLinear in the file, on (x, scale, zero point).
#include <cmath>

#include "ir/analysis/ranges.h"
#include "ir/build/op_builders.h"
#include "ir/build/quantized.h"
#include "passes/qdq/qdq.h"

namespace circlet {
namespace {

bool is_onnx_operator(const Node* node, std::string_view name) {
  return node && node->is_opaque_custom() && op_name(*node) == name && node->inputs.size() == 3 &&
         node->outputs.size() == 1 && std::ranges::all_of(node->inputs, [](const Value* x) {
           return x && x->is_modeled() && !x->type.quantization;
         });
}

/// The type of `x` with the node's parameters. Throws Unsupported unless they are constants that fit it.
Type onnx_quantized_type(const Match& m, Expr x) {
  const std::vector<double> scales = m.input(1).tensor().to_doubles();
  Quantization parameters{{scales.begin(), scales.end()}, m.input(2).ints()};
  if (parameters.is_per_axis()) parameters.axis = resolve_axis(m.root().attributes[Key<int64_t>{"axis", 1}], x.rank());
  require<Unsupported>(
      !scales.empty() && scales.size() == parameters.zero_points.size() && is_integer(m.input(2).dtype()) &&
          std::ranges::all_of(scales, [](double scale) { return scale > 0 && std::isfinite(scale); }) &&
          (!parameters.is_per_axis() || (x.is_constant() && x.dim(parameters.axis) == std::ssize(scales))),
      "its scales do not fit {}", x.type());
  return {m.input(2).dtype(), x.shape(), shared(std::move(parameters))};
}

Rewrite resolve_onnx_dequantize(const Match& m) {
  if (!is_onnx_operator(&m.root(), "ONNXDequantizeLinear") || m.result().dtype() != DType::F32) return {};
  const Expr x = m.input(0);
  const Type type = onnx_quantized_type(m, x);
  if (x.is_constant()) {
    const Expr stored = m.builder().constant(*x.value()->constant, type.quantization);
    return byte_width(x.dtype()) > 2 ? quantizer::dequantized_constant(stored) : dequantized(stored);
  }
  const Expr real = (cast(x, DType::F32) - cast(reshape(m.input(2), {}), DType::F32)) * reshape(m.input(1), {});
  const Node* source = x.value()->producer;
  const auto agrees = [&](size_t i) {
    return source->inputs[i]->constant &&
           source->inputs[i]->constant->load().to_doubles() == m.input(i).tensor().to_doubles();
  };
  if (!is_onnx_operator(source, "ONNXQuantizeLinear") || !agrees(1) || !agrees(2)) return real;
  return dequantized(quantized(m.builder()(source->inputs[0]), type));
}

/// Where the integers themselves are read, they are computed. Otherwise the arithmetic is dead.
Rewrite resolve_onnx_quantize(const Match& m) {
  const auto is_pending = [](const Use& use) { return is_onnx_operator(use.node, "ONNXDequantizeLinear"); };
  if (!is_onnx_operator(&m.root(), "ONNXQuantizeLinear") || std::ranges::any_of(m.result().value()->uses, is_pending))
    return {};
  const Type type = onnx_quantized_type(m, m.input(0));
  if (type.quantization->is_per_axis()) return {};
  const auto [low, high] = whole_numbers_of(type.dtype);
  const Expr steps = apply(Op::Round, m.input(0) / scale_of(type)) + static_cast<double>(zero_point_of(type));
  return cast(minimum(maximum(steps, low), high), m.result().dtype());
}

}  // namespace

Rules onnx_quantization_rules() {
  return {{"resolve_onnx_dequantize", m_any_op({Op::Opaque}), resolve_onnx_dequantize},
          {"resolve_onnx_quantize", m_any_op({Op::Opaque}), resolve_onnx_quantize}};
}

bool has_onnx_quantization(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(),
                             [](const Node* node) { return is_onnx_operator(node, "ONNXDequantizeLinear"); });
}

}  // namespace circlet
