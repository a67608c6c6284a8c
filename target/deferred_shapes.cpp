#include "target/deferred_shapes.h"

#include <algorithm>

#include "target/constraints.h"

namespace circlet {
namespace {

bool has_data_dependent_shape(const Node& node) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const OperandRole role = role_of(node.op, i);
    const bool sets_shape = role == OperandRole::Dims || role == OperandRole::Bound || role == OperandRole::Axes;
    if (sets_shape && node.inputs[i] && !node.inputs[i]->constant) return true;
  }
  return false;
}

using Arguments = std::span<const Value* const>;

/// A dimension of a subgraph's input, or a broadcast of several, in terms of the arguments. Any other stays.
Dim in_caller(const Dim& dim, const Graph& callee, Arguments arguments) {
  if (dim.is_static()) return dim;
  Dim inner = 1, outer = 1;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Shape &parameter = callee.inputs()[i]->type.shape, &argument = arguments[i]->type.shape;
    for (int64_t axis = 0; axis < std::min(parameter.rank(), argument.rank()); ++axis) {
      if (parameter[axis].is_static() || broadcast(dim, parameter[axis]) != dim) continue;
      if (outer != 1 && !may_equal(outer, argument[axis])) return dim;
      inner = broadcast(inner, parameter[axis]);
      outer = broadcast(outer, argument[axis]);
    }
  }
  return inner == dim ? outer : dim;
}

Shape result_shape(const Graph& callee, size_t result, Arguments arguments) {
  Shape shape = callee.outputs()[result].value->type.shape;
  for (Dim& dim : shape) dim = in_caller(dim, callee, arguments);
  return shape;
}

bool changes_shapes(const Graph& body, Arguments arguments) {
  return std::ranges::any_of(iota(0, std::ssize(arguments)),
                             [&](int64_t i) { return result_shape(body, i, arguments) != arguments[i]->type.shape; });
}

}  // namespace

DeferredShapes::DeferredShapes(const Model& model) : model_(model), visited_(model.graphs.size()) {
  for (const Graph& graph : model.graphs) causes_.emplace_back(graph.value_count());
  // The main graph comes first, and visits all that it calls.
  for (size_t i = 0; i < model.graphs.size(); ++i) visit(i, Causes(model.graphs[i].inputs().size()));
}

// NOLINTBEGIN(misc-no-recursion): the verifier bounds the nesting of subgraphs.
DeferredShapes::Causes DeferredShapes::visit(size_t graph, const Causes& inputs) {
  const Graph& callee = model_.graphs[graph];
  if (!visited_[graph]) {
    visited_[graph] = true;
    for (size_t i = 0; i < inputs.size(); ++i) causes_[graph][callee.inputs()[i]->id] = inputs[i];
    for (const Node* node : callee.nodes()) {
      Causes operands;
      for (const Value* input : node->inputs) operands.push_back(cause(graph, input));
      const Causes results = transfer(*node, operands);
      for (size_t i = 0; i < results.size(); ++i) causes_[graph][node->outputs[i]->id] = results[i];
    }
  }
  Causes outputs;
  for (const Output& output : callee.outputs()) outputs.push_back(cause(graph, output.value));
  return outputs;
}

DeferredShapes::Causes DeferredShapes::transfer(const Node& node, const Causes& operands) {
  if (node.op == Op::If) {
    const Causes arguments(operands.begin() + 1, operands.end());
    visit(node.attributes[attr::else_graph], arguments);
    return visit(node.attributes[attr::then_graph], arguments);
  }
  if (node.op == Op::While) {
    const size_t body = node.attributes[attr::body_graph];
    visit(node.attributes[attr::condition_graph], operands);
    Causes results = visit(body, operands);
    if (changes_shapes(model_.graphs[body], node.inputs)) std::ranges::replace(results, nullptr, &node);
    return results;
  }
  const Node* first = has_data_dependent_shape(node) ? &node : nullptr;
  for (const Node* earlier : operands) first = earlier ? earlier : first;
  Causes results(node.outputs.size(), first);
  return results;
}
// NOLINTEND(misc-no-recursion)

bool DeferredShapes::is_unallocated_slice(size_t graph, const Node& node) const {
  return (node.op == Op::Slice || node.op == Op::StridedSlice) && cause(graph, node.output()) == &node;
}

std::vector<std::pair<size_t, size_t>> DeferredShapes::missized_results(const Node& node) const {
  if (node.op != Op::If) return {};
  const size_t yes = node.attributes[attr::then_graph], no = node.attributes[attr::else_graph];
  const Arguments arguments = std::span(node.inputs).subspan(1);
  std::vector<std::pair<size_t, size_t>> results;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const auto defers = [&](size_t branch) { return cause(branch, model_.graphs[branch].outputs()[i].value); };
    const auto shape = [&](size_t branch) { return result_shape(model_.graphs[branch], i, arguments); };
    if (!defers(yes) && !defers(no) && shape(yes) == shape(no)) continue;
    for (const size_t branch : {yes, no}) {
      if (!defers(branch)) results.emplace_back(branch, i);
    }
  }
  return results;
}

bool DeferredShapes::is_unsized(size_t graph, const Value* value) const {
  const Node* why = cause(graph, value);
  // The results of a loop that changes shapes start with those after its first step.
  return why && !value->type.shape.is_static() && !(why == value->producer && why->op == Op::While);
}

std::string_view DeferredShapes::violation(size_t graph, const Node& node) const {
  if (is_unallocated_slice(graph, node)) return "computed bounds on a tensor whose shape it knows beforehand";
  if (!missized_results(node).empty()) return "branches whose results may differ in shape";
  if (node.op == Op::While) {
    const auto is_late = [&](const Value* result) { return is_unsized(graph, result); };
    if (std::ranges::any_of(node.outputs, is_late)) return "a loop over a tensor whose shape the graph computes";
  }
  const Constraint& static_shapes = constraint_named("some_static_shapes");
  const bool infers_nothing = node.op == Op::RmsNorm || std::ranges::count(static_shapes.ops, node.op) > 0;
  if (infers_nothing && cause(graph, node.output()) && node.output()->type.shape.is_static()) {
    return "it after a shape that the graph computes";
  }
  return {};
}

std::vector<std::string> DeferredShapes::violations() const {
  std::vector<std::string> lines;
  for (const auto& [name, value] : model_.main().outputs()) {
    if (!is_unsized(0, value)) continue;
    lines.push_back(
        fmt::format("output {}: its shape is known only once {} has run: if that follows from a dynamic dimension, "
                    "fix it with --input_shapes or --dim",
                    quote(name), describe(*cause(0, value))));
  }
  for (size_t graph = 0; graph < model_.graphs.size(); ++graph) {
    for (const Node* node : model_.graphs[graph].nodes()) {
      const std::string_view what = violation(graph, *node);
      if (!what.empty()) lines.push_back(fmt::format("{}: the target does not take {}", describe(*node), what));
    }
  }
  return lines;
}

}  // namespace circlet
