#include "quantize/observe.h"

#include "interpreter/interpreter.h"
#include "quantize/annotate.h"
#include "quantize/calibration/samples.h"

namespace circlet::quantizer {

const TensorStatistics* Statistics::of(const Value& value) const {
  const auto found = value.constant ? tensors.end() : tensors.find(value.name);
  return found == tensors.end() ? nullptr : &found->second;
}

const InputMoments* Statistics::moments_of(const Node& layer) const {
  const auto found = moments.find(layer.output()->name);
  return found == moments.end() ? nullptr : found->second.get();
}

void Statistics::forget_outdated_moments(const Model& model) {
  LayerMoments kept;
  for (const Graph& graph : model.graphs) {
    for (const Node* node : graph.nodes()) {
      const Value* weights = weights_spec(node->op) ? node->inputs[weights_operand(node->op)] : nullptr;
      if (!weights || !weights->constant) continue;
      const auto then = weights_at_moments.find(node->output()->name);
      if (then == weights_at_moments.end() || then->second.identity() == weights->constant->identity())
        kept.insert(moments.extract(node->output()->name));
    }
  }
  moments = std::move(kept);
  std::erase_if(weights_at_moments, [&](const auto& each) { return !moments.contains(each.first); });
}

Statistics observe(const Model& model, const SampleSource& samples, const Recipe& recipe, const Wanted& wanted,
                   Statistics known, const Host& host) {
  const Graph& graph = model.graphs.at(wanted.graph);
  std::map<const Value*, TensorStatistics*> tensors;
  std::map<const Node*, NormObserver*> norms;
  for (const Value* value : computed_values(graph)) {
    const bool is_known = known.of(*value) && !known.of(*value)->is_partial;
    if (!wanted.ranges || value->type.dtype != DType::F32 || is_known || wanted.ignored.contains(value->name)) continue;
    (tensors[value] = &known.tensors[value->name])->is_partial = false;
    if (value->producer && value->producer->op == Op::Norm) norms[value->producer] = &known.norms[value->name];
  }
  known.forget_outdated_moments(model);
  std::vector<const Node*> layers = wanted.layers;
  std::erase_if(layers, [&](const Node* node) {
    const bool is_here = node->id < graph.node_count() && &graph.node(node->id) == node;
    return !is_here || !weights_spec(node->op) || known.moments_of(*node);
  });
  MomentsObserver moments(layers, recipe);
  if (tensors.empty() && moments.empty()) return known;

  const auto see = [&](const Value* value, const Tensor& tensor) {
    if (tensors.contains(value)) tensors[value]->add(*value, tensor);
    for (const auto& [user, operand] : value->uses) {
      if (operand == 0 && norms.contains(user) && tensor.size() > 0)
        norms[user]->add(tensor, normalization_of(user->view()));
    }
    moments.add(*value, tensor);
  };
  const auto is_needed = [&](const Node* node) {
    return moments.observes(*node) ||
           std::ranges::any_of(node->outputs, [&](const Value* x) { return tensors.contains(x); });
  };
  const std::vector<const Node*> nodes = graph.nodes();
  const auto last = std::ranges::find_if(nodes.rbegin(), nodes.rend(), is_needed);
  Interpreter interpreter(model, {.threads = all_cores(),
                                  .graph = wanted.graph,
                                  .last_node = last == nodes.rend() ? nullptr : *last,
                                  .is_thrifty = true});
  std::optional<Progress> progress;
  const auto run = [&](const DataSet& sample, int64_t count) {
    if (!progress) progress.emplace(host, "calibrating", count);
    interpreter.run(sample.inputs, [&](const Node& node, const std::vector<Tensor>& results) {
      for (size_t i = 0; i < results.size(); ++i) see(node.outputs[i], results[i]);
    });
    for (size_t i = 0; i < sample.inputs.size(); ++i) see(graph.inputs()[i], sample.inputs[i]);
    progress->advance();
  };
  for_each_sample(model, samples, run, wanted.graph);
  known.moments.merge(moments.moments());
  for (const Node* layer : layers) {
    if (known.moments_of(*layer))
      known.weights_at_moments.insert_or_assign(layer->output()->name,
                                                *layer->inputs[weights_operand(layer->op)]->constant);
  }
  return known;
}

}  // namespace circlet::quantizer
