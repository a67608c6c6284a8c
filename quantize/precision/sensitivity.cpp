#include "quantize/precision/sensitivity.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "interpreter/fast/kernels.h"
#include "interpreter/interpreter.h"
#include "quantize/kernels.h"
#include "quantize/precision/horizons.h"

namespace circlet::quantizer {
namespace {

using TypeOf = std::function<Type(const Value&)>;

Tensor fake_quantized(const Tensor& real, const Type& type) {
  const Tensor codes(type.dtype, real.extents());
  Tensor result(DType::F32, real.extents());
  const auto zero = static_cast<int32_t>(zero_point_of(type));
  fast::simd().quantize(real.as<float>().data(), scale_of(type), zero, fast::codes_of(codes), real.size());
  fast::simd().dequantize(fast::codes_of(codes), scale_of(type), zero, result.as<float>().data(), real.size());
  return result;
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
  Trial(const Rounding& rounding, const Recording& exact, Interpreter& interpreter, const TypeOf& type_of)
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
  const TypeOf& type_of_;
  std::set<std::pair<const Node*, size_t>> operands_;
  std::set<const Value*> results_;
  std::map<const Node*, const RoundedLayer*> layers_;
};

/// More noise than this counts as no worse.
constexpr double all_is_lost = 100;

/// What is known of some roundings after some samples.
class Trials {
 public:
  Trials(const std::vector<Rounding>& roundings, const OutputParts& parts, Interpreter& interpreter, TypeOf type_of,
         Horizons& horizons)
      : roundings_(roundings),
        interpreter_(interpreter),
        type_of_(std::move(type_of)),
        horizons_(horizons),
        meters_(roundings.size(), OutputMeter(parts)) {}

  void add(Recording exact, const OutputParts::Expected& expected, Progress& progress) {
    for (Horizons::Stretch& stretch : horizons_.stretches) {
      exact.move_window(stretch.first, stretch.last);
      run(stretch, exact, expected);
      progress.advance(stretch.roundings.size());
    }
  }

  std::vector<double> noises() const {
    std::vector<double> noises(roundings_.size());
    for (size_t i = 0; i < noises.size(); ++i) {
      noises[i] = has_failed_[i] ? all_is_lost : 0;
      for (const OutputError& error : meters_[i].errors())
        noises[i] += std::min(std::pow(10, -error.ratio.decibels() / 10), all_is_lost);
    }
    horizons_.extrapolate(waiting_, noises);
    return noises;
  }

 private:
  /// The first sample makes the one with the most waiting noise the probe, since that one matters most.
  void run(Horizons::Stretch& stretch, const Recording& exact, const OutputParts::Expected& expected) {
    const auto finish = [&](size_t rounding, const Trial& trial) {
      attempt(rounding, [&] { meters_[rounding].add(expected, trial.replay.outputs()); });
    };
    const bool has_probe = stretch.probe.has_value();
    std::unique_ptr<Trial> probe;
    for (const size_t i : stretch.roundings) {
      auto trial = std::make_unique<Trial>(roundings_[i], exact, interpreter_, type_of_);
      const size_t horizon = horizons_.of(i);
      attempt(i, [&] {
        trial->run_until(horizon);
        if (horizon != Horizons::none) waiting_[i] += trial->replay.waiting_noise(horizon);
      });
      size_t finished = i;
      const bool is_louder = waiting_[i] > (stretch.probe ? waiting_[*stretch.probe] : 0);
      if (!has_failed_[i] && (has_probe ? stretch.probe == i : is_louder)) {
        std::swap(probe, trial);
        finished = std::exchange(stretch.probe, i).value_or(i);
      }
      if (trial) finish(finished, *trial);
    }
    if (!probe || !stretch.probe) return;
    attempt(*stretch.probe, [&] { probe->run_until(Horizons::none); });
    finish(*stretch.probe, *probe);
  }

  /// Rounding may change a shape or spoil an index, which counts as the loss of all.
  void attempt(size_t rounding, const std::function<void()>& work) {
    if (!has_failed_[rounding]) has_failed_[rounding] = try_input(work).has_value();
  }

  const std::vector<Rounding>& roundings_;
  Interpreter& interpreter_;
  TypeOf type_of_;
  Horizons& horizons_;
  /// By rounding.
  std::vector<OutputMeter> meters_;
  std::vector<double> waiting_ = std::vector<double>(roundings_.size());
  std::vector<bool> has_failed_ = std::vector<bool>(roundings_.size());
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

NoiseMeter::NoiseMeter(const Model& model, const Ranges& ranges, const std::vector<DataSet>& samples,
                       const Recipe& recipe, const Host& host)
    : graph_(model.main()),
      ranges_(ranges),
      samples_(samples),
      recipe_(recipe.trials),
      host_(host),
      interpreter_(model, {.threads = all_cores(), .is_thrifty = true}) {}

std::vector<double> NoiseMeter::noises_of(const std::vector<Rounding>& roundings, DType dtype) {
  std::vector<std::vector<const Node*>> changes;
  std::ranges::transform(roundings, std::back_inserter(changes), nodes_changed_by);
  Horizons horizons(changes, Schedule(graph_), samples_.size(), recipe_);
  Trials trials(roundings, parts_, interpreter_, [&](const Value& x) { return ranges_.type_of(x, dtype); }, horizons);
  const size_t count = horizons.samples;
  Progress progress(host_, "measuring noise", count * roundings.size());
  for (size_t done = 0; done < count; ++done) {
    const auto is_hopeless = [&](double noise) { return noise > recipe_.hopeless_noise; };
    if (done >= 2 && std::ranges::all_of(trials.noises(), is_hopeless)) break;
    const size_t sample = done * samples_.size() / count;
    const OutputParts::Expected& expected = expected_for(sample);
    trials.add({graph_, interpreter_, samples_[sample].inputs, expected.outputs}, expected, progress);
  }
  return trials.noises();
}

const OutputParts::Expected& NoiseMeter::expected_for(size_t sample) {
  const Tensors& inputs = samples_[sample].inputs;
  const auto run = [&](const Interpreter::Observer& see) { return interpreter_.run(inputs, see); };
  if (!expected_.contains(sample)) expected_[sample] = parts_.expected(inputs, run);
  return expected_[sample];
}

}  // namespace circlet::quantizer
