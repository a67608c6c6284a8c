#include "quantize/precision/sensitivity.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "compare/quantized/output_meter.h"
#include "interpreter/fast/kernels.h"
#include "interpreter/interpreter.h"
#include "ir/analysis/cost.h"
#include "quantize/calibration/replay.h"
#include "quantize/kernels.h"

namespace circlet::quantizer {
namespace {

Tensor fake_quantized(const Tensor& real, const Type& type) {
  const Tensor codes(type.dtype, real.extents());
  Tensor result(DType::F32, real.extents());
  const auto zero = static_cast<int32_t>(zero_point_of(type));
  fast::simd().quantize(real.as<float>().data(), scale_of(type), zero, fast::codes_of(codes), real.size());
  fast::simd().dequantize(fast::codes_of(codes), scale_of(type), zero, result.as<float>().data(), real.size());
  return result;
}

size_t affordable_samples(const Graph& graph, size_t parts, const Recipe::Precision& recipe) {
  double work = 1;
  for (const Node* node : graph.nodes()) {
    work += nominal_multiply_adds(*node);
    for (const Value* result : node->outputs)
      work += recipe.work_of_an_element * static_cast<double>(nominal_bytes({DType::U8, result->type.shape}));
  }
  return static_cast<size_t>(std::max(recipe.affordable_work / (work * static_cast<double>(parts)), 1.0));
}

std::vector<const Node*> nodes_changed_by(const Rounding& rounding) {
  std::vector<const Node*> nodes;
  std::ranges::transform(rounding.operands, std::back_inserter(nodes), &Use::node);
  std::ranges::transform(rounding.results, std::back_inserter(nodes), &Value::producer);
  std::ranges::transform(rounding.layers, std::back_inserter(nodes), &RoundedLayer::node);
  return nodes;
}

/// A run with one rounding.
class Trial {
 public:
  Trial(const Rounding& rounding, const Recording& exact, Interpreter& interpreter,
        const std::function<Type(const Value&)>& type_of)
      : replay(exact, nodes_changed_by(rounding)),
        interpreter_(interpreter),
        type_of_(type_of),
        results_(rounding.results.begin(), rounding.results.end()) {
    for (const auto& [node, operand] : rounding.operands) operands_.emplace(node, operand);
    for (const RoundedLayer& layer : rounding.layers) layers_[layer.node] = &layer;
  }

  void run_until(size_t end) {
    while (const Node* node = replay.next(end)) {
      Tensors results = results_of(*node);
      for (size_t i = 0; i < results.size(); ++i) {
        if (results_.contains(node->outputs[i])) round(*node->outputs[i], results[i]);
      }
      replay.give(*node, std::move(results));
    }
  }

  Replay replay;

 private:
  void round(const Value& value, Tensor& tensor) const {
    if (tensor && tensor.dtype() == DType::F32) tensor = fake_quantized(tensor, type_of_(value));
  }

  Tensors results_of(const Node& node) const {
    const auto round_operands = [&](const Node& /*node*/, Tensors& operands) {
      for (size_t i = 0; i < operands.size(); ++i) {
        if (operands_.contains({&node, i})) round(*node.inputs[i], operands[i]);
      }
    };
    Tensors operands = replay.operands_of(node);
    if (!layers_.contains(&node)) return interpreter_.run_node(node, std::move(operands), round_operands);
    round_operands(node, operands);
    return {layers_.at(&node)->run(operands[input_operand(node.op)])};
  }

  Interpreter& interpreter_;
  const std::function<Type(const Value&)>& type_of_;
  std::set<std::pair<const Node*, size_t>> operands_;
  std::set<const Value*> results_;
  std::map<const Node*, const RoundedLayer*> layers_;
};

/// To run each rounding to the end of a deep model would take quadratic time. So most stop at a horizon, and the noise
/// that waits there counts as much as it does for the nearest probes, which go on to the outputs.
class Horizons {
 public:
  Horizons(const std::vector<Rounding>& roundings, const Recording& exact, const Recipe::Precision& recipe)
      : horizons_(roundings.size(), exact.end()), is_probe_(roundings.size()), waiting_(roundings.size()) {
    const size_t reach = recipe.horizon;
    if (exact.end() <= recipe.shallow_nodes || roundings.size() <= 2 * recipe.probes) return;
    for (size_t i = 0; i < roundings.size(); ++i) {
      size_t last = 0;
      for (const Node* node : nodes_changed_by(roundings[i])) last = std::max(last, exact.position_of(*node));
      if (last + 2 * reach > exact.end()) continue;
      horizons_[i] = exact.narrowest_cut(last + reach, last + reach + reach / 2);
      stopping_.emplace_back(horizons_[i], i);
    }
    std::ranges::sort(stopping_);
    const size_t probes = std::min(recipe.probes, stopping_.size());
    for (size_t k = 0; k < probes; ++k)
      is_probe_[stopping_[(2 * k + 1) * stopping_.size() / (2 * probes)].second] = true;
  }

  void run(size_t rounding, Trial& trial) {
    trial.run_until(horizons_[rounding]);
    waiting_[rounding] += trial.replay.waiting_noise();
    if (is_probe_[rounding]) trial.run_until(SIZE_MAX);
  }

  /// Adds to each noise what lies beyond its horizon.
  void extrapolate(std::vector<double>& noises) const {
    constexpr size_t nearest = 5;
    std::vector<std::pair<int64_t, double>> gains;
    for (const auto& [horizon, i] : stopping_) {
      if (is_probe_[i] && waiting_[i] > 0) gains.emplace_back(horizon, noises[i] / waiting_[i]);
    }
    for (const auto& [horizon, i] : stopping_) {
      if (is_probe_[i] || gains.empty()) continue;
      const auto here = static_cast<int64_t>(horizon);
      std::ranges::sort(gains, {}, [&](const auto& probe) { return std::pair(std::abs(probe.first - here), probe); });
      const std::span near = std::span(gains).first(std::min(nearest, gains.size()));
      std::ranges::sort(near, {}, &std::pair<int64_t, double>::second);
      noises[i] += waiting_[i] * near[near.size() / 2].second;
    }
  }

 private:
  /// By rounding.
  std::vector<size_t> horizons_;
  std::vector<bool> is_probe_;
  std::vector<double> waiting_;
  /// The horizon and the number of each that has one, in order.
  std::vector<std::pair<size_t, size_t>> stopping_;
};

}  // namespace

Rounding Rounding::in(const Part& part) {
  const std::set<const Node*> inside(part.begin(), part.end());
  Rounding rounding{part};
  for (const Node* node : part) {
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const Value* x = node->inputs[i];
      const bool is_parameter =
          role_of(node->op, i) != OperandRole::Data || (i > 0 && has(node->op, Trait::Normalizes));
      if (x && x->type.dtype == DType::F32 && !is_parameter && !inside.contains(x->producer))
        rounding.operands.push_back({node, i});
    }
    if ((!selects(node->op) || joins_operands(*node)) && node->op != Op::Cast)
      rounding.results.insert(rounding.results.end(), node->outputs.begin(), node->outputs.end());
  }
  return rounding;
}

std::vector<double> noises_of(const std::vector<Rounding>& roundings, const Model& model, const Ranges& ranges,
                              DType dtype, const std::vector<DataSet>& samples, const Recipe& recipe,
                              const Host& host) {
  const Graph& graph = model.main();
  Interpreter interpreter(model, {.threads = all_cores()});
  const size_t count = std::min(affordable_samples(graph, roundings.size(), recipe.precision), samples.size());
  const OutputParts output_parts(graph);
  std::vector meters(roundings.size(), OutputMeter(output_parts));
  std::vector<double> noises(roundings.size());
  constexpr double all_is_lost = 100;
  const std::function type_of = [&](const Value& value) { return ranges.type_of(value, dtype); };
  std::optional<Horizons> horizons;
  Progress progress(host, "choosing precisions", count * roundings.size());
  for (size_t sample = 0; sample < count; ++sample) {
    const Tensors& inputs = samples[sample * samples.size() / count].inputs;
    std::optional<Recording> exact;
    const OutputParts::Expected expected = output_parts.expected(inputs, [&](const Interpreter::Observer& see) {
      return exact.emplace(graph, interpreter, inputs, see).outputs();
    });
    if (!horizons) horizons.emplace(roundings, *exact, recipe.precision);
    for (size_t part = 0; part < roundings.size(); ++part, progress.advance()) {
      Trial trial(roundings[part], *exact, interpreter, type_of);
      // Rounding may change a shape or spoil an index, which counts as the loss of all.
      if (try_input([&] { horizons->run(part, trial), meters[part].add(expected, trial.replay.outputs()); }))
        noises[part] = all_is_lost;
    }
  }
  for (size_t part = 0; part < roundings.size(); ++part) {
    for (const OutputError& error : meters[part].errors())
      noises[part] += std::min(std::pow(10, -error.ratio.decibels() / 10), all_is_lost);
  }
  if (horizons) horizons->extrapolate(noises);
  return noises;
}

}  // namespace circlet::quantizer
