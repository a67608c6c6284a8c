#include "compare/quantized/float_twin.h"

#include <algorithm>
#include <cmath>

#include "interpreter/quantization.h"
#include "ir/analysis/ranges.h"
#include "ir/build/graph_mapper.h"
#include "ir/build/ports.h"
#include "ir/build/quantized.h"

namespace circlet {
namespace {

/// Quantizers drop a RELU or a RELU6, since the result saturates at the same bounds.
Activation implied_activation(const Node& node) {
  if (node.outputs.size() != 1 || !node.output()->type.quantization || has(node.op, Trait::MovesData) ||
      node.attributes[attr::activation] != Activation::None)
    return Activation::None;
  const Type& type = node.output()->type;
  const auto [first, last] = whole_numbers_of(type.dtype);
  if (static_cast<double>(zero_point_of(type)) != first) return Activation::None;
  return std::abs((last - first) * scale_of(type) - 6) < scale_of(type) ? Activation::Relu6 : Activation::Relu;
}

Type float_type_of(const Value& value) {
  return value.type.quantization ? Type{DType::F32, value.type.shape} : value.type;
}

Graph float_twin_of(const Graph& graph) {
  GraphMapper twin(graph, nullptr);
  const auto twin_of = [&](const Value* value) {
    if (value && value->type.quantization && !twin.is_mapped(*value))
      twin.map(*value, twin.builder()(twin.graph().add_value(dequantized_value(*value))));
    return twin(value).value();
  };
  for (const Value* input : graph.inputs()) twin.map_input(*input, float_type_of(*input));
  for (const Node* node : graph.nodes()) {
    std::vector<Type> types;
    for (const Value* result : node->outputs) types.push_back(float_type_of(*result));
    const bool converts = node->op == Op::Quantize || node->op == Op::Dequantize || node->op == Op::Cast;
    Node copy = converts ? Node{Op::Cast, {}, {attr::cast_type(types[0].dtype)}} : Node{node->op, {}, node->attributes};
    if (const Activation implied = implied_activation(*node); implied != Activation::None)
      copy.attributes.set(attr::activation(implied));
    std::ranges::transform(node->inputs, std::back_inserter(copy.inputs), twin_of);
    twin.map_node(*node, [&] { return twin.builder().add_declared(copy, types); });
  }
  for (const auto& [name, value] : graph.outputs()) twin.graph().add_output(name, twin_of(value));
  return std::move(twin.graph());
}

}  // namespace

bool is_quantized(const Model& model) {
  return std::ranges::any_of(model.main().nodes(),
                             [](const Node* node) { return node->is_quantized() || node->op == Op::Dequantize; });
}

bool have_ports_alike(const Graph& a, const Graph& b) {
  const auto count = [](const Graph& graph, PortKind kind) {
    return std::ranges::count_if(ports_of(graph, kind),
                                 [](const Output& port) { return port.value->type.quantization != nullptr; });
  };
  return count(a, PortKind::Input) == count(b, PortKind::Input) &&
         count(a, PortKind::Output) == count(b, PortKind::Output);
}

void use_float_ports(Graph& graph) {
  for (const PortKind kind : {PortKind::Input, PortKind::Output}) {
    for (size_t i = 0; const Output& port : ports_of(graph, kind)) {
      const Type type = port.value->type;
      if (type.quantization) convert_port(graph, kind, i, dequantized, [&](Expr x) { return quantized(x, type); });
      ++i;
    }
  }
}

Model float_twin_of(const Model& quantized) {
  Model twin;
  for (const Graph& graph : quantized.graphs) twin.graphs.push_back(float_twin_of(graph));
  return twin;
}

}  // namespace circlet
