#include "quantize/calibration/replay.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compare/metrics/signal_to_noise.h"

namespace circlet::quantizer {

Recording::Recording(const Graph& graph, Interpreter& interpreter, const std::vector<Tensor>& inputs,
                     const Interpreter::Observer& see)
    : graph_(graph),
      order_(graph.nodes()),
      positions_(graph.node_count()),
      last_readers_(graph.value_count()),
      waiting_(order_.size() + 2),
      values_(graph.value_count()) {
  outputs_ = interpreter.run(inputs, [&](const Node& node, std::vector<Tensor>& results) {
    for (size_t i = 0; i < results.size(); ++i) values_[node.outputs[i]->id] = results[i];
    if (see) see(node, results);
  });
  for (size_t i = 0; i < inputs.size(); ++i) values_[graph.inputs()[i]->id] = inputs[i];
  for (size_t position = 0; position < order_.size(); ++position) {
    positions_[order_[position]->id] = position;
    for (const Value* value : concatenated(order_[position]->inputs, order_[position]->outputs)) {
      if (value) last_readers_[value->id] = position;
    }
  }
  for (const Node* node : order_) {
    for (const Value* result : node->outputs)
      ++waiting_[position_of(*node) + 1], --waiting_[last_readers_[result->id] + 1];
  }
  std::partial_sum(waiting_.begin(), waiting_.end(), waiting_.begin());
}

size_t Recording::narrowest_cut(size_t first, size_t last) const {
  const auto cuts = std::span(waiting_).subspan(first, last - first + 1);
  return first + (std::ranges::min_element(cuts) - cuts.begin());
}

Replay::Replay(const Recording& recording, const std::vector<const Node*>& changed) : recording_(recording) {
  for (const Node* node : changed) positions_to_run_.insert(recording.position_of(*node));
}

const Node* Replay::next(size_t end) {
  if (positions_to_run_.empty() || *positions_to_run_.begin() >= end) return nullptr;
  return recording_.order_[positions_to_run_.extract(positions_to_run_.begin()).value()];
}

std::vector<Tensor> Replay::operands_of(const Node& node) const {
  std::vector<Tensor> operands(node.inputs.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (const Value* x = node.inputs[i])
      operands[i] = changed_.contains(x->id) ? changed_.at(x->id) : recording_.values_[x->id];
  }
  return operands;
}

void Replay::give(const Node& node, std::vector<Tensor> results) {
  for (size_t i = 0; i < results.size(); ++i) {
    changed_[node.outputs[i]->id] = std::move(results[i]);
    for (const Use& use : node.outputs[i]->uses) positions_to_run_.insert(recording_.position_of(*use.node));
  }
  for (const Value* x : concatenated(node.inputs, node.outputs)) {
    if (x && x->output_count == 0 && recording_.last_readers_[x->id] == recording_.position_of(node))
      changed_.erase(x->id);
  }
}

std::vector<Tensor> Replay::outputs() const {
  std::vector<Tensor> outputs = recording_.outputs_;
  for (size_t k = 0; k < outputs.size(); ++k) {
    const auto found = changed_.find(recording_.graph_.outputs()[k].value->id);
    if (found != changed_.end()) outputs[k] = found->second;
  }
  return outputs;
}

double Replay::waiting_noise() const {
  double noise = 0;
  for (const auto& [id, tensor] : changed_) {
    const Tensor& exact = recording_.values_[id];
    if (positions_to_run_.empty() || recording_.last_readers_[id] < *positions_to_run_.begin()) continue;
    require(tensor.extents() == exact.extents(), "a tensor has changed its shape");
    SignalToNoise ratio;
    ratio.add(exact.converted(DType::F32), tensor.converted(DType::F32));
    noise += std::min(std::pow(10, -ratio.decibels() / 10), 1.0);
  }
  return noise;
}

}  // namespace circlet::quantizer
