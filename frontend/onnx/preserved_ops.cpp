#include "frontend/circle/custom_operator.h"
#include "frontend/onnx/builders/subgraph_builder.h"
#include "frontend/onnx/scope.h"

namespace circlet::from_onnx {
namespace {

/// "Gelu" for "com.microsoft.Gelu:overload".
std::string bare_name(const SourceNode& node) {
  const std::string qualified = node.op.substr(0, node.op.find(':'));
  return qualified.substr(qualified.rfind('.') + 1);
}

CustomOptions options_of(const SourceNode& node, const Scope& scope) {
  CustomOptions options;
  const auto add = [&](const std::string& name, const SourceAttribute& attribute) {
    const auto store = [&]<class T>(const T& value) {
      if constexpr (std::is_constructible_v<CustomOption, T>) {
        options[name] = value;
      } else {
        fail<Unsupported>("attribute {} cannot be kept: only numbers, strings and lists of them can", quote(name));
      }
    };
    std::visit(store, attribute);
  };
  const auto& functions = scope.import().source.functions;
  if (const auto function = functions.find(node.op); function != functions.end()) {
    for (const auto& [name, value] : function->second.defaults) add(name, value);
  }
  for (const auto& [name, value] : node.attributes) {
    if (const SourceAttribute* given = scope.resolve(value)) add(name, *given);
  }
  return options;
}

Type declared_type_of(const std::string& tensor, const SourceGraph& graph, std::string_view reason) {
  for (const std::vector<Port>* ports : {&graph.value_info, &graph.outputs}) {
    const auto port = std::ranges::find(*ports, tensor, &Port::name);
    if (port != ports->end() && port->shape) return {dtype_numbered(port->element_type), *port->shape};
  }
  fail<Unsupported>("the file must declare the type and shape of {}, since {}", quote(tensor), reason);
}

std::vector<Type> result_types(const SourceNode& node, Scope& scope, const std::function<std::vector<Expr>()>& lower) {
  const SubgraphBuilder aside(scope.import());
  std::vector<Expr> lowered;
  std::string reason = "that output is not supported";
  try {
    lowered = lower();
  } catch (const Unsupported& refusal) {
    reason = refusal.what();
  }
  aside.abandon();
  lowered.resize(node.outputs.size());
  std::vector<Type> types;
  for (size_t i = 0; i < lowered.size(); ++i) {
    types.push_back(lowered[i] ? lowered[i].type() : declared_type_of(node.outputs[i], scope.graph(), reason));
  }
  return types;
}

}  // namespace

bool is_preserved(const SourceNode& node, const ImportOptions& options) {
  return std::ranges::any_of(options.keep_ops,
                             [&](const std::string& name) { return name == node.op || name == bare_name(node); });
}

std::vector<Expr> preserve_op(const SourceNode& node, Scope& scope, const std::function<std::vector<Expr>()>& lower) {
  Node whole{.op = Op::Opaque,
             .passthrough = custom_operator(bare_name(node), options_of(node, scope), node.inputs.size())};
  for (const std::string& input : node.inputs) whole.inputs.push_back(scope.tensor(input).value());
  const std::vector<Type> types = result_types(node, scope, lower);
  scope.attribute_to(node);
  return scope.builder().add_declared(std::move(whole), types);
}

}  // namespace circlet::from_onnx
