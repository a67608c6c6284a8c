#include "frontend/onnx/schedule.h"

#include <algorithm>
#include <unordered_map>

#include "support/topological_order.h"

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
  producers.reserve(producers.size() + graph.nodes.size());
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

}  // namespace

std::vector<const SourceNode*> needed_nodes(const SourceGraph& graph) {
  // A node is known by its position in the graph.
  const Producers producers = producers_in(graph);
  const auto add_producer = [&](std::string_view tensor, std::vector<size_t>& nodes) {
    const auto found = producers.find(tensor);
    if (found != producers.end() && found->second) nodes.push_back(found->second - graph.nodes.data());
  };
  std::vector<std::vector<size_t>> sources(graph.nodes.size());
  for (size_t node = 0; node < graph.nodes.size(); ++node) {
    for (const std::string_view tensor : read_by(graph.nodes[node])) add_producer(tensor, sources[node]);
  }
  std::vector<size_t> last;
  for (const Port& output : graph.outputs) add_producer(output.name, last);

  const auto sorted_from = [&](const std::vector<size_t>& starts) {
    const auto for_each_source = [&](size_t node, auto visit) { std::ranges::for_each(sources[node], visit); };
    return topological_order(sources.size(), starts, for_each_source, [&](size_t node) {
      fail("the graph has a cycle: {} depends on its own result", describe(graph.nodes[node]));
    });
  };
  std::vector<size_t> needed = sorted_from(last);
  std::ranges::sort(needed);
  std::vector<const SourceNode*> nodes;
  for (const size_t node : sorted_from(needed)) nodes.push_back(&graph.nodes[node]);
  return nodes;
}

Schedule schedule(const SourceGraph& graph) {
  Schedule result{needed_nodes(graph)};
  result.needed.reserve(result.nodes.size());
  for (const Port& output : graph.outputs) result.needed.insert(output.name);
  for (const SourceNode* node : result.nodes) {
    for (const std::string_view tensor : read_by(*node)) result.needed.insert(tensor);
  }
  return result;
}

}  // namespace circlet::from_onnx
