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

Statistics observe(const Model& model, const SampleSource& samples, const Recipe& recipe, const Wanted& wanted,
                   Statistics known, const Host& host) {
  const Graph& graph = model.main();
  std::map<const Value*, TensorStatistics*> tensors;
  std::map<const Node*, NormObserver*> norms;
  for (const Value* value : computed_values(graph)) {
    if (!wanted.ranges || value->type.dtype != DType::F32 || known.of(*value)) continue;
    tensors[value] = &known.tensors[value->name];
    if (value->producer && value->producer->op == Op::Norm) norms[value->producer] = &known.norms[value->name];
  }
  MomentsObserver moments(wanted.layers, recipe);
  if (tensors.empty() && moments.empty()) return known;

  const auto see = [&](const Value* value, const Tensor& tensor) {
    if (tensors.contains(value)) tensors[value]->add(*value, tensor);
    for (const auto& [user, operand] : value->uses) {
      if (operand == 0 && norms.contains(user) && tensor.size() > 0)
        norms[user]->add(tensor, normalization_of(user->view()));
    }
    moments.add(*value, tensor);
  };
  Interpreter interpreter(model, {.threads = all_cores()});
  std::optional<Progress> progress;
  for_each_sample(model, samples, [&](const DataSet& sample, int64_t count) {
    if (!progress) progress.emplace(host, moments.empty() ? "calibrating" : "calibrating weights", count);
    interpreter.run(sample.inputs, [&](const Node& node, const std::vector<Tensor>& results) {
      for (size_t i = 0; i < results.size(); ++i) see(node.outputs[i], results[i]);
    });
    for (size_t i = 0; i < sample.inputs.size(); ++i) see(graph.inputs()[i], sample.inputs[i]);
    progress->advance();
  });
  known.moments.merge(moments.moments());
  return known;
}

}  // namespace circlet::quantizer
