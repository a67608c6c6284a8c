#include "quantize/calibration/replay.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compare/metrics/signal_to_noise.h"

namespace circlet::quantizer {
namespace {

/// Each row counts alike, as it does for a norm. Otherwise a few tokens with huge elements would hide the others.
double relative_noise(const Tensor& exact, const Tensor& actual) {
  require(actual.extents() == exact.extents(), "a tensor has changed its shape");
  if (exact.size() == 0) return 0;
  const Tensor x = exact.converted(DType::F32), y = actual.converted(DType::F32);
  const int64_t length = x.rank() > 0 ? x.extents().back() : 1;
  std::vector<SignalToNoise> rows(x.size() / length);
  for (int64_t start = 0; start < x.size(); start += length)
    rows[start / length].add(x.as<const float>().subspan(start, length), y.as<const float>().subspan(start, length));
  const auto median = rows.begin() + std::ssize(rows) / 2;
  std::ranges::nth_element(rows, median, {}, &SignalToNoise::signal);
  double sum = 0;
  for (const auto& [signal, noise] : rows)
    sum += noise == 0 ? 0 : std::fmin(noise / std::max(signal, median->signal), 1);
  return sum / static_cast<double>(rows.size());
}

}  // namespace

Schedule::Schedule(const Graph& graph)
    : order_(graph.nodes()), positions_(graph.node_count()), last_readers_(graph.value_count()), waiting_(end() + 2) {
  for (size_t position = 0; position < end(); ++position) {
    positions_[at(position).id] = position;
    for (const Value* value : concatenated(at(position).inputs, at(position).outputs)) {
      if (value) last_readers_[value->id] = position;
    }
  }
  for (const Node* node : order_) {
    for (const Value* result : node->outputs)
      ++waiting_[position_of(*node) + 1], --waiting_[last_readers_[result->id] + 1];
  }
  std::partial_sum(waiting_.begin(), waiting_.end(), waiting_.begin());
}

size_t Schedule::narrowest_cut(size_t first, size_t last) const {
  const auto cuts = std::span(waiting_).subspan(first, last - first + 1);
  return first + (std::ranges::min_element(cuts) - cuts.begin());
}

Recording::Recording(const Graph& graph, Interpreter& interpreter, const std::vector<Tensor>& inputs,
                     std::vector<Tensor> outputs)
    : graph_(graph),
      interpreter_(interpreter),
      schedule_(graph),
      values_(graph.value_count()),
      outputs_(std::move(outputs)) {
  for (size_t i = 0; i < inputs.size(); ++i) values_[graph.inputs()[i]->id] = inputs[i];
}

void Recording::move_window(size_t first, size_t last) {
  while (first_ < first || last_ < last) {
    const bool forgets = first_ < std::min(first, last_);
    const Node& node = schedule_.at(forgets ? first_++ : last_++);
    if (forgets) {
      for (const Value* x : concatenated(node.inputs, node.outputs)) {
        if (x && schedule_.last_reader_of(x->id) < first_) values_[x->id] = {};
      }
      continue;
    }
    std::vector<Tensor> tensors;
    for (const Value* x : node.inputs) tensors.push_back(x ? values_[x->id] : Tensor());
    tensors = interpreter_.run_node(node, std::move(tensors));
    for (size_t i = 0; i < tensors.size(); ++i) values_[node.outputs[i]->id] = tensors[i];
  }
}

Replay::Replay(const Recording& recording, const std::vector<const Node*>& changed)
    : recording_(recording), positions_to_run_{recording.last_} {
  for (const Node* node : changed) positions_to_run_.insert(recording.schedule_.position_of(*node));
}

const Node* Replay::next(size_t end) {
  const size_t position = *positions_to_run_.begin();
  if (position >= std::min(end, recording_.schedule_.end())) return nullptr;
  positions_to_run_.erase(position);
  if (position >= recording_.last_) positions_to_run_.insert(position + 1);
  return &recording_.schedule_.at(position);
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
  const Schedule& schedule = recording_.schedule_;
  for (size_t i = 0; i < results.size(); ++i) {
    changed_[node.outputs[i]->id] = std::move(results[i]);
    for (const Use& use : node.outputs[i]->uses) positions_to_run_.insert(schedule.position_of(*use.node));
  }
  for (const Value* x : concatenated(node.inputs, node.outputs)) {
    if (x && x->output_count == 0 && schedule.last_reader_of(x->id) == schedule.position_of(node))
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

double Replay::waiting_noise(size_t position) const {
  double noise = 0;
  for (const auto& [id, tensor] : changed_) {
    if (recording_.schedule_.last_reader_of(id) >= position) noise += relative_noise(recording_.values_[id], tensor);
  }
  return noise;
}

}  // namespace circlet::quantizer
