#include "ir/verify.h"

#include <algorithm>

#include "ir/ops/quantization_rules.h"

namespace circlet {
namespace {

constexpr int max_nesting = 32;

void verify_results(const Node& node) {
  if (!info(node.op).infer) {
    if (node.op != Op::Quantize) return;
    require(node.outputs.size() == 1 && node.output()->type.quantization &&
                may_equal(node.output()->type.shape, node.inputs[0]->type.shape),
            "its result must be quantized, in the shape of its input");
    return;
  }
  const std::vector<Type> types = infer_types(node.view());
  require(types.size() == node.outputs.size(), "it has {} results, not {}", types.size(), node.outputs.size());
  for (size_t i = 0; i < types.size(); ++i) {
    const Type& declared = node.outputs[i]->type;
    require(compatible(types[i], declared), "its result is {}, but is declared as {}", types[i], declared);
  }
}

void verify_call(const Model& model, int64_t index, std::span<const Value* const> arguments,
                 const std::vector<DType>& results) {
  require(index > 0 && index < std::ssize(model.graphs), "there is no subgraph {}", index);
  const Graph& callee = model.graphs[index];
  const auto dtype = [](const Value* value) { return value->type.dtype; };
  require(std::ranges::equal(arguments, callee.inputs(), {}, dtype, dtype) &&
              std::ranges::equal(results, callee.outputs(), {}, {}, [&](const Output& o) { return dtype(o.value); }),
          "it does not fit the inputs and outputs of subgraph {}", index);
}

/// Returns the graphs that `node` calls.
Ints verify_calls(const Model& model, const Node& node) {
  if (node.op != Op::If && node.op != Op::While) return {};
  const Attributes& attributes = node.attributes;
  std::vector<DType> results;
  for (const Value* output : node.outputs) results.push_back(output->type.dtype);
  if (node.op == Op::While) {
    verify_call(model, attributes[attr::condition_graph], node.inputs, {DType::Bool});
    verify_call(model, attributes[attr::body_graph], node.inputs, results);
    verify_call(model, attributes[attr::body_graph], node.outputs, results);
    return {attributes[attr::condition_graph], attributes[attr::body_graph]};
  }
  Ints branches{attributes[attr::then_graph], attributes[attr::else_graph]};
  for (const int64_t branch : branches) verify_call(model, branch, std::span(node.inputs).subspan(1), results);
  return branches;
}

}  // namespace

bool compatible(const Type& a, const Type& b) { return a.dtype == b.dtype && may_equal(a.shape, b.shape); }

void verify(const Graph& graph) {
  std::vector<bool> is_input(graph.value_count());
  for (const Value* input : graph.inputs()) is_input[input->id] = true;
  const auto require_defined = [&](const Value* value) {
    if (!value) return;
    // A variable of another tool's file has neither data nor a producer.
    const bool defined =
        value->producer ? !value->producer->erased : value->constant || value->passthrough || is_input[value->id];
    if (!defined) fail("nothing computes {}", quote(value->name));
  };
  for (const Node* node : graph.nodes()) {
    in_context([&] { return describe(*node); },
               [&] {
                 std::ranges::for_each(node->inputs, require_defined);
                 verify_results(*node);
                 verify_quantization(*node);
               });
  }
  for (const Output& output : graph.outputs()) require_defined(output.value);
}

void verify(const Model& model) {
  require(!model.graphs.empty(), "the model has no graph");
  std::vector<Ints> callees;
  for (const Graph& graph : model.graphs) {
    verify(graph);
    Ints called;
    for (const Node* node : graph.nodes()) {
      called = concatenated(std::move(called),
                            in_context([&] { return describe(*node); }, [&] { return verify_calls(model, *node); }));
    }
    callees.push_back(std::move(called));
  }
  Ints level = iota(0, std::ssize(model.graphs));
  for (int depth = 0; !level.empty(); ++depth) {
    require(depth <= max_nesting, "a subgraph calls itself, or they nest more than {} deep", max_nesting);
    Ints next;
    for (const int64_t caller : level) next = concatenated(std::move(next), callees[caller]);
    level = resolve_axes(std::move(next), std::ssize(model.graphs));
  }
}

}  // namespace circlet
