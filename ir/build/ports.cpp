#include "ir/build/ports.h"

#include <algorithm>

#include "ir/build/op_builders.h"
#include "ir/build/quantized.h"

namespace circlet {

std::vector<Output> ports_of(const Graph& graph, PortKind kind) {
  if (kind == PortKind::Output) return graph.outputs();
  std::vector<Output> ports;
  for (const Value* input : graph.inputs()) ports.push_back({input->name, input});
  return ports;
}

void convert_port(Graph& graph, PortKind kind, size_t position, const std::function<Expr(Expr)>& convert,
                  const std::function<Expr(Expr)>& restore) {
  std::vector<Output> ports = ports_of(graph, kind);
  const auto [name, old] = ports[position];
  Builder builder(graph, nullptr);
  builder.set_scope(name, {name});
  const Value* converted = convert(builder(old)).value();
  if (kind == PortKind::Output) {
    ports[position].value = converted;
    return graph.set_outputs(std::move(ports));
  }
  std::vector<const Value*> inputs = graph.inputs();
  inputs[position] = graph.add_value({.name = name, .type = converted->type});
  graph.erase(converted->producer);
  graph.replace(old, restore(builder(inputs[position])).value());
  graph.set_inputs(std::move(inputs));
}

void cast_port(Graph& graph, PortKind kind, size_t position, DType dtype) {
  const DType old = ports_of(graph, kind)[position].value->type.dtype;
  convert_port(graph, kind, position, [=](Expr x) { return cast(x, dtype); }, [=](Expr x) { return cast(x, old); });
}

void widen_ports_alike(Graph& a, Graph& b) {
  for (const auto& [narrow, wide] : {std::pair(&a, &b), std::pair(&b, &a)}) {
    for (const PortKind kind : {PortKind::Input, PortKind::Output}) {
      const std::vector<Output> ours = ports_of(*narrow, kind), theirs = ports_of(*wide, kind);
      for (size_t i = 0; i < std::min(ours.size(), theirs.size()); ++i) {
        const auto namesake = std::ranges::find(theirs, ours[i].name, &Output::name);
        const Type &type = ours[i].value->type, &other = (namesake == theirs.end() ? theirs[i] : *namesake).value->type;
        if (type.dtype == DType::I32 && !type.quantization && other.dtype == DType::I64)
          cast_port(*narrow, kind, i, DType::I64);
        if (kind == PortKind::Input && holds_whole_numbers(type) && other.dtype == type.dtype && !other.quantization) {
          const auto scale = [&](Expr x) {
            return x.builder().add_declared({Op::Cast, {x.value()}, {attr::cast_type(type.dtype)}}, {type})[0];
          };
          convert_port(
              *narrow, kind, i, [](Expr x) { return apply(Op::Cast, x, {attr::cast_type(x.dtype())}); }, scale);
        }
      }
    }
  }
}

}  // namespace circlet
