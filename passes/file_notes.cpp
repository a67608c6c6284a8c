#include "passes/file_notes.h"

#include <algorithm>
#include <set>

#include "ir/text.h"

namespace circlet {
namespace {

std::set<std::string> named_inner_tensors(const Model& model, size_t graph) {
  std::set<std::string> names;
  for (const Signature& signature : model.signatures) {
    for (const Signature::Port& port : signature.outputs) {
      if (signature.graph == graph && !port.inner_tensor.empty()) names.insert(port.inner_tensor);
    }
  }
  return names;
}

}  // namespace

void keeping_named_tensors(Model& model, const std::function<void()>& rewrite) {
  std::vector<size_t> own_outputs;
  for (Graph& graph : model.graphs) {
    const std::set<std::string> names = named_inner_tensors(model, own_outputs.size());
    own_outputs.push_back(graph.outputs().size());
    if (names.empty()) continue;
    for (const Node* node : graph.nodes()) {
      for (const Value* result : node->outputs) {
        if (names.contains(result->name)) graph.add_output(result->name, result);
      }
    }
  }
  rewrite();
  for (size_t i = 0; i < own_outputs.size(); ++i) {
    Graph& graph = model.graphs[i];
    if (named_inner_tensors(model, i).empty()) continue;
    std::vector<Output> outputs = graph.outputs();
    for (; outputs.size() > own_outputs[i]; outputs.pop_back()) {
      const auto [name, value] = outputs.back();
      // A rule may have handed the name on to another value.
      for (const Node* node : graph.nodes()) {
        for (const Value* result : node->outputs) {
          if (result->name == name) graph.rename(result, name + "#inner");
        }
      }
      graph.rename(value, name);
    }
    graph.set_outputs(std::move(outputs));
  }
}

void dropping_stale_plan(Model& model, const std::function<void()>& rewrite) {
  const auto is_plan = [](const Metadata& entry) { return entry.name == "ONE_execution_plan_table"; };
  if (std::ranges::none_of(model.metadata, is_plan)) return rewrite();
  const std::string planned = to_text(model.main());
  rewrite();
  if (to_text(model.main()) != planned) std::erase_if(model.metadata, is_plan);
}

}  // namespace circlet
