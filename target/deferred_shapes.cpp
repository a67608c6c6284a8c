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

bool changes_shapes(const Graph& body) {
  const auto is_kept = [](const Value* before, const Output& after) {
    return before->type.shape == after.value->type.shape;
  };
  return !std::ranges::equal(body.inputs(), body.outputs(), is_kept);
}

/// The shape of a result of a branch, with the dimensions of the IF's operands for those of the branch's inputs.
Shape shape_in_caller(const Node& call, const Graph& branch, size_t result) {
  Shape shape = branch.outputs()[result].value->type.shape;
  for (Dim& dim : shape) {
    for (size_t i = 0; i < branch.inputs().size() && !dim.is_static(); ++i) {
      const Shape &inner = branch.inputs()[i]->type.shape, &outer = call.inputs[i + 1]->type.shape;
      const int64_t axis = std::ranges::find(inner, dim) - inner.begin();
      if (axis < std::min(inner.rank(), outer.rank())) dim = outer[axis];
    }
  }
  return shape;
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
    if (changes_shapes(model_.graphs[body])) std::ranges::replace(results, nullptr, &node);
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
  std::vector<std::pair<size_t, size_t>> results;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const auto defers = [&](size_t branch) { return cause(branch, model_.graphs[branch].outputs()[i].value); };
    const auto shape = [&](size_t branch) { return shape_in_caller(node, model_.graphs[branch], i); };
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
