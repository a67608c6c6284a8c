#include "frontend/onnx/builders/subgraph_builder.h"

namespace circlet::from_onnx {
namespace {

constexpr const char* parameter_name = "#parameter";

Value description_of(const Value& value) {
  return {.name = value.name, .type = value.type, .constant = value.constant, .symbolic = value.symbolic};
}

}  // namespace

Expr SubgraphBuilder::parameter(const Type& type) const {
  return import_.builder(import_.graph.add_value({.name = parameter_name, .type = type}));
}

std::vector<const Node*> SubgraphBuilder::nodes_behind(const std::vector<Expr>& results) const {
  std::unordered_set<const Node*> needed;
  for (const Expr& result : results) needed.insert(result.value()->producer);
  std::vector<const Node*> nodes;
  for (size_t id = import_.graph.node_count(); id-- > first_node_;) {
    const Node* node = &import_.graph.node(id);
    if (!needed.contains(node)) continue;
    nodes.push_back(node);
    for (const Value* input : node->inputs) needed.insert(input ? input->producer : nullptr);
  }
  std::ranges::reverse(nodes);
  return nodes;
}

std::vector<Expr> SubgraphBuilder::captures(const std::vector<Expr>& results) const {
  std::vector<Expr> captured;
  std::unordered_set<const Value*> seen;
  const auto note = [&](const Value* value) {
    if (value && value->id < first_value_ && !value->constant && seen.insert(value).second) {
      captured.push_back(import_.builder(value));
    }
  };
  for (const Node* node : nodes_behind(results)) std::ranges::for_each(node->inputs, note);
  std::ranges::for_each(results, note, &Expr::value);
  return captured;
}

int64_t SubgraphBuilder::extract(std::string name, const std::vector<Expr>& parameters,
                                 const std::vector<Expr>& results) const {
  Graph& graph = import_.subgraphs.emplace_back();
  graph.name = std::move(name);
  std::unordered_map<const Value*, const Value*> copies{{nullptr, nullptr}};
  const auto copy_of = [&](const Value* value) {
    if (copies.contains(value)) return copies[value];
    Value copy = description_of(*value);
    if (copy.name == parameter_name) copy.name = graph.name + parameter_name;
    return copies[value] = graph.add_value(std::move(copy));
  };
  std::vector<const Value*> inputs;
  std::ranges::transform(parameters, std::back_inserter(inputs), copy_of, &Expr::value);
  graph.set_inputs(std::move(inputs));
  for (const Node* node : nodes_behind(results)) {
    Node copy{
        .op = node->op, .attributes = node->attributes, .origins = node->origins, .passthrough = node->passthrough};
    std::ranges::transform(node->inputs, std::back_inserter(copy.inputs), copy_of);
    std::vector<Value> outputs;
    for (const Value* output : node->outputs) outputs.push_back(description_of(*output));
    const Node* added = graph.add_node(std::move(copy), std::move(outputs));
    for (size_t i = 0; i < node->outputs.size(); ++i) copies[node->outputs[i]] = added->outputs[i];
  }
  for (const Expr& result : results) {
    graph.add_output(fmt::format("{}#{}", graph.name, graph.outputs().size()), copy_of(result.value()));
  }
  return std::ssize(import_.subgraphs);
}

void SubgraphBuilder::erase() const {
  for (size_t id = import_.graph.node_count(); id-- > first_node_;) {
    if (const Node& node = import_.graph.node(id); !node.erased) import_.graph.erase(&node);
  }
}

void SubgraphBuilder::abandon() const {
  erase();
  import_.subgraphs.resize(first_subgraph_);
}

}  // namespace circlet::from_onnx
