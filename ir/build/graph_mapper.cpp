#include "ir/build/graph_mapper.h"

namespace circlet {

GraphMapper::GraphMapper(const Graph& source, Evaluator evaluator)
    : builder_(graph_, evaluator), mapped_(source.value_count()) {
  graph_.name = source.name;
}

Expr GraphMapper::map_input(const Value& input, Type type) {
  const Value* added =
      graph_.add_value({.name = input.name, .type = std::move(type), .passthrough = input.passthrough});
  graph_.set_inputs(concatenated(graph_.inputs(), {added}));
  return map(input, builder_(added));
}

Expr GraphMapper::operator()(const Value* value) {
  if (!value) return {};
  return is_mapped(*value) ? mapped_[value->id] : map(*value, builder_(graph_.add_value(*value)));
}

void GraphMapper::map_node(const Node& node, const std::function<std::vector<Expr>()>& build) {
  builder_.set_scope(node.outputs.empty() ? "" : node.output()->name, node.origins);
  const std::vector<Expr> results = in_context([&] { return describe(node); }, build);
  for (size_t i = 0; i < results.size(); ++i) {
    map(*node.outputs[i], results[i]);
    if (results[i].value()->producer) graph_.rename(results[i].value(), node.outputs[i]->name);
  }
}

std::vector<Expr> GraphMapper::copy(const Node& node, const std::vector<Expr>& operands) {
  Node copied = node;
  std::ranges::transform(operands, copied.inputs.begin(), &Expr::value);
  std::vector<Value> descriptions;
  for (const Value* result : node.outputs) descriptions.push_back(*result);
  std::vector<Expr> results;
  for (const Value* result : graph_.add_node(std::move(copied), std::move(descriptions))->outputs)
    results.push_back(builder_(result));
  return results;
}

Graph GraphMapper::finish() {
  graph_.eliminate_dead_code();
  return graph_.clone();
}

}  // namespace circlet
