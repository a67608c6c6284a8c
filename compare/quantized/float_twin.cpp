#include "compare/quantized/float_twin.h"

#include <algorithm>
#include <cmath>

#include "interpreter/quantization.h"
#include "ir/analysis/ranges.h"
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

Graph float_twin_of(const Graph& graph) {
  Graph twin;
  std::vector<const Value*> twins(graph.value_count());
  const auto described = [](const Value* value) {
    return value->type.quantization ? dequantized_value(*value)
                                    : Value{.name = value->name, .type = value->type, .constant = value->constant};
  };
  const auto twin_of = [&](const Value* value) {
    if (value && !twins[value->id]) twins[value->id] = twin.add_value(described(value));
    return value ? twins[value->id] : nullptr;
  };
  std::vector<const Value*> inputs;
  std::ranges::transform(graph.inputs(), std::back_inserter(inputs), twin_of);
  twin.set_inputs(std::move(inputs));
  for (const Node* node : graph.nodes()) {
    Node copy{node->op, {}, node->attributes, node->origins};
    const bool converts = node->op == Op::Quantize || node->op == Op::Dequantize || node->op == Op::Cast;
    if (converts) copy = {Op::Cast, {}, {attr::cast_type(described(node->output()).type.dtype)}, node->origins};
    if (const Activation implied = implied_activation(*node); implied != Activation::None)
      copy.attributes.set(attr::activation(implied));
    std::ranges::transform(node->inputs, std::back_inserter(copy.inputs), twin_of);
    std::vector<Value> results;
    std::ranges::transform(node->outputs, std::back_inserter(results), described);
    const Node* added = twin.add_node(std::move(copy), std::move(results));
    for (size_t i = 0; i < node->outputs.size(); ++i) twins[node->outputs[i]->id] = added->outputs[i];
  }
  for (const auto& [name, value] : graph.outputs()) twin.add_output(name, twin_of(value));
  return twin;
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
