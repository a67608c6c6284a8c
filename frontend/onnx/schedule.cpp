#include "frontend/onnx/schedule.h"

#include <unordered_map>

namespace circlet::from_onnx {
namespace {

using TensorNames = std::vector<std::string_view>;
/// Each tensor that a graph defines, with its node: null for an input or an initializer.
using Producers = std::unordered_map<std::string_view, const SourceNode*>;

Producers producers_in(const SourceGraph& graph) {
  Producers producers;
  const auto define = [&](std::string_view name, const SourceNode* node) {
    if (!name.empty() && !producers.emplace(name, node).second) fail("tensor {} is defined twice", quote(name));
  };
  for (const Port& input : graph.inputs) define(input.name, nullptr);
  Producers inputs = std::exchange(producers, {});  // An initializer may be listed as an input too.
  for (const SourceTensor& initializer : graph.initializers) define(initializer.name, nullptr);
  producers.merge(inputs);
  for (const SourceNode& node : graph.nodes) {
    for (const std::string& output : node.outputs) define(output, &node);
  }
  return producers;
}

/// Its inputs, and what its subgraphs read from around them.
TensorNames read_by(const SourceNode& node) {
  TensorNames names(node.inputs.begin(), node.inputs.end());
  for (const SourceGraph* subgraph : node.subgraphs()) {
    TensorNames inner;
    for (const Port& output : subgraph->outputs) inner.emplace_back(output.name);
    for (const SourceNode& each : subgraph->nodes) inner = concatenated(std::move(inner), read_by(each));
    const Producers own = producers_in(*subgraph);
    std::ranges::copy_if(inner, std::back_inserter(names), [&](std::string_view name) { return !own.contains(name); });
  }
  return names;
}

class Scheduler {
 public:
  explicit Scheduler(const SourceGraph& graph) : producers_(producers_in(graph)) {}

  /// Schedules the node that makes `tensor`, after all that it reads.
  void need(std::string_view tensor) {
    visit(tensor);
    while (!path_.empty()) {
      auto& [node, unvisited] = path_.back();
      if (unvisited.empty()) {
        is_done_[node] = true;
        result.nodes.push_back(node);
        path_.pop_back();
      } else {
        const std::string_view next = unvisited.back();
        unvisited.pop_back();
        visit(next);
      }
    }
  }

  Schedule result;

 private:
  void visit(std::string_view tensor) {
    result.needed.insert(tensor);
    const auto producer = producers_.find(tensor);
    if (producer == producers_.end() || !producer->second) return;
    const SourceNode* node = producer->second;
    const auto [state, is_new] = is_done_.emplace(node, false);
    if (is_new) {
      path_.emplace_back(node, read_by(*node));
    } else if (!state->second) {
      fail("the graph has a cycle: {} depends on its own result", describe(*node));
    }
  }

  Producers producers_;
  std::unordered_map<const SourceNode*, bool> is_done_;
  std::vector<std::pair<const SourceNode*, TensorNames>> path_;
};

}  // namespace

Schedule schedule(const SourceGraph& graph) {
  Scheduler by_need(graph), by_position(graph);
  for (const Port& output : graph.outputs) by_need.need(output.name);
  for (const SourceNode& node : graph.nodes) {
    for (const std::string& output : node.outputs) {
      if (by_need.result.needed.contains(output)) by_position.need(output);
    }
  }
  return {std::move(by_position.result.nodes), std::move(by_need.result.needed)};
}

}  // namespace circlet::from_onnx
