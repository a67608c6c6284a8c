#include "passes/finalize/signatures.h"

#include <set>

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

bool pin_signature_tensors(Model& model) {
  bool changed = false;
  for (size_t i = 0; i < model.graphs.size(); ++i) {
    const std::set<std::string> names = named_inner_tensors(model, i);
    if (names.empty()) continue;
    changed = true;
    for (const Node* node : model.graphs[i].nodes()) {
      for (const Value* result : node->outputs) {
        if (names.contains(result->name)) model.graphs[i].add_output(result->name, result);
      }
    }
  }
  return changed;
}

bool unpin_signature_tensors(Model& model) {
  bool changed = false;
  for (size_t i = 0; i < model.graphs.size(); ++i) {
    Graph& graph = model.graphs[i];
    const std::set<std::string> names = named_inner_tensors(model, i);
    std::vector<Output> outputs = graph.outputs();
    for (; !outputs.empty() && names.contains(outputs.back().name); outputs.pop_back()) {
      const auto [name, value] = outputs.back();
      // A rule may have handed the name on to another value.
      for (const Node* node : graph.nodes()) {
        for (const Value* result : node->outputs) {
          if (result->name == name) graph.rename(result, name + "#inner");
        }
      }
      graph.rename(value, name);
      changed = true;
    }
    graph.set_outputs(std::move(outputs));
  }
  return changed;
}

}  // namespace circlet
