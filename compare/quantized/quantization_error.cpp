// The error of one operator has two parts. Rounding shows when B's float twin is given B's own operands. The error of
// the weights shows when A is given the twin's.

#include "compare/quantized/quantization_error.h"

#include <algorithm>
#include <cmath>

#include "compare/matching/value_matching.h"
#include "compare/quantized/float_twin.h"
#include "compare/runners.h"
#include "interpreter/evaluate.h"
#include "interpreter/kernel_call.h"
#include "interpreter/quantization.h"

namespace circlet {
namespace {

bool has_rounded_constant(const Node& node) {
  return std::ranges::any_of(node.inputs, [](const Value* x) {
    if (x && x->producer && x->producer->op == Op::Dequantize) return x->producer->inputs[0]->constant.has_value();
    return x && x->constant && x->type.quantization;
  });
}

bool is_measured_layer(const Node& node) {
  if (node.outputs.size() != 1 || node.op == Op::Dequantize) return false;
  return has_rounded_constant(node) || (node.output()->type.quantization && !has(node.op, Trait::MovesData));
}

/// Such a tensor of the twin may be one whose channels a quantizer has evened out. Then only its product is in A.
bool is_only_scaled(const Value& value) {
  return !value.uses.empty() && std::ranges::all_of(value.uses, [](const Use& use) {
    if (use.node->op == Op::Cast) return is_only_scaled(*use.node->output());
    return use.node->op == Op::Mul && use.node->inputs[1]->constant && use.node->inputs[1]->constant->size() > 1;
  });
}

/// The scores of a softmax matter only through it: masked ones may be clipped anywhere below the others.
void add_as_read(SignalToNoise& ratio, const Value& value, const Tensor& exact, const Tensor& actual) {
  const Node* reader = value.has_one_use() ? value.uses[0].node : nullptr;
  if (reader && reader->op == Op::Quantize) return add_as_read(ratio, *reader->output(), exact, actual);
  if (!reader || reader->op != Op::Softmax) return ratio.add(exact, actual);
  const auto weights = [&](const Tensor& scores) { return evaluate(Op::Softmax, {&scores, 1}, reader->attributes)[0]; };
  ratio.add(weights(exact), weights(actual));
}

/// An observer that fills `trace` with real values.
Interpreter::Observer tracing(TensorTrace& trace) {
  return [&trace](const Node& node, Tensors& results) {
    for (size_t i = 0; i < results.size(); ++i) {
      const auto& parameters = node.outputs[i]->type.quantization;
      trace[node.outputs[i]] = parameters ? dequantize(results[i], *parameters, DType::F32) : results[i];
    }
  };
}

class LayerMeter {
 public:
  LayerMeter(ModelPair& pair, const CompareOptions& options)
      : pair_(pair),
        twin_(twin_in_reference_order(pair)),
        twin_runner_({"B in floats", twin_}, options),
        nodes_(pair.graph(Side::Candidate).nodes()),
        ratios_(nodes_.size()) {}

  void add(const Tensors& inputs) {
    TensorTrace exact, actual, unrounded;
    pair_.run(Side::Reference, Mode::Fast, inputs, tracing(exact));
    pair_.run(Side::Candidate, Mode::Fast, inputs, tracing(actual));
    twin_runner_.run(Mode::Fast, inputs, tracing(unrounded));
    if (!matches_) find_matches(exact, unrounded, inputs);

    twin_runner_.run(Mode::Fast, inputs, [&](const Node& node, Tensors& results) {
      const Node& own = *nodes_[node.id];
      if (is_measured_layer(own))
        add_as_read(ratios_[node.id].rounding, *own.output(), results[0], actual.at(own.output()));
      for (size_t i = 0; i < results.size(); ++i) results[i] = actual.at(own.outputs[i]);
    });
    run_reference_on(unrounded, inputs, [&](const ValueMatch& match, const Tensor& own, const Tensor& given) {
      const size_t position = match.candidate->producer->id;
      if (const std::optional<size_t> owner = weights_before(match)) ratios_[*owner].weights.add(own, given);
      const Tensor& wanted = exact.at(match.reference);
      ratios_[position].accumulated.add(wanted,
                                        match.as_reference(actual.at(nodes_[position]->output()), wanted.extents()));
      return true;
    });
  }

  std::vector<QuantizationError::Layer> layers() const {
    std::vector<QuantizationError::Layer> layers;
    for (size_t i = 0; i < nodes_.size(); ++i) {
      if (!is_measured_layer(*nodes_[i])) continue;
      const auto& [rounding, weights, accumulated] = ratios_[i];
      const auto share = [](const SignalToNoise& ratio) { return std::pow(10, -ratio.decibels() / 10); };
      const Value& result = *nodes_[i]->output();
      layers.push_back({result.name, op_name(*nodes_[i]), result.type.dtype,
                        SignalToNoise{1, share(rounding) + share(weights)}.decibels(),
                        accumulated.signal > 0 ? std::optional(accumulated.decibels()) : std::nullopt});
    }
    return layers;
  }

 private:
  struct Ratios {
    SignalToNoise rounding, weights, accumulated;
  };

  static Model twin_in_reference_order(const ModelPair& pair) {
    Model twin = float_twin_of(pair.model(Side::Candidate));
    const std::vector<const Value*>& own = pair.graph(Side::Candidate).inputs();
    Ints order;
    for (const Value* input : pair.inputs(Side::Candidate))
      order.push_back(std::ranges::find(own, input) - own.begin());
    twin.main().set_inputs(gathered(twin.main().inputs(), order));
    return twin;
  }

  /// Runs A, but has it go on from the twin's value at each match that is accepted.
  void run_reference_on(const TensorTrace& unrounded, const Tensors& inputs,
                        const std::function<bool(const ValueMatch&, const Tensor& own, const Tensor& given)>& accept) {
    pair_.run(Side::Reference, Mode::Fast, inputs, [&](const Node& node, Tensors& results) {
      const auto found = results.size() == 1 ? matches_->find(node.output()) : matches_->end();
      if (found == matches_->end()) return;
      const Tensor& theirs = unrounded.at(found->second.candidate);
      if (theirs.size() != results[0].size()) return;
      const Tensor given = found->second.as_reference(theirs, results[0].extents());
      if (accept(found->second, results[0], given)) results[0] = given;
    });
  }

  void find_matches(const TensorTrace& exact, TensorTrace unrounded, const Tensors& inputs) {
    std::erase_if(unrounded, [&](const auto& entry) {
      return !is_measured_layer(*nodes_[entry.first->producer->id]) || is_only_scaled(*entry.first);
    });
    matches_.emplace();
    for (const ValueMatch& match : match_by_values(exact, unrounded)) matches_->emplace(match.reference, match);
    // Two tensors that differ although they are not the results of weights are only alike, as a sum is to its larger
    // term.
    constexpr double least_agreement = 30;
    std::vector<const Value*> near_misses;
    run_reference_on(unrounded, inputs, [&](const ValueMatch& match, const Tensor& own, const Tensor& given) {
      SignalToNoise ratio;
      ratio.add(own, given);
      const bool holds = ratio.decibels() >= least_agreement || weights_before(match, true);
      if (!holds) near_misses.push_back(match.reference);
      return is_matched_[match.candidate->producer->id] = holds;
    });
    for (const Value* value : near_misses) matches_->erase(value);
  }

  /// The nearest operator with weights or a table that leads to the match, with no other match between them.
  /// If it is to be `direct`, only activations and constant arithmetic may lie between them.
  std::optional<size_t> weights_before(const ValueMatch& match, bool direct = false) const {
    constexpr size_t max_visited = 32;
    std::vector<const Node*> queue{match.candidate->producer};
    for (size_t i = 0; i < std::min(queue.size(), max_visited); ++i) {
      const Node& node = *nodes_[queue[i]->id];
      const bool has_weights = weights_spec(node.op) || node.op == Op::Gather || node.op == Op::BatchMatMul;
      if (has_weights && has_rounded_constant(node)) return queue[i]->id;
      const bool is_pointwise = has(node.op, Trait::Elementwise) || has(node.op, Trait::MovesData);
      const auto is_computed = [](const Value* x) { return x && !x->constant; };
      if (direct && (!is_pointwise || std::ranges::count_if(node.inputs, is_computed) > 1)) break;
      for (const Value* operand : queue[i]->inputs) {
        if (operand && operand->producer && !is_matched_[operand->producer->id]) queue.push_back(operand->producer);
      }
    }
    return std::nullopt;
  }

  ModelPair& pair_;
  /// The id of each of its nodes is the position in `nodes_`.
  Model twin_;
  ModelRunner twin_runner_;
  std::vector<const Node*> nodes_;
  std::vector<Ratios> ratios_;
  std::vector<bool> is_matched_ = std::vector<bool>(nodes_.size());
  /// By the value of A.
  std::optional<std::unordered_map<const Value*, ValueMatch>> matches_;
};

/// Under the first binding of the dynamic dimensions that A accepts.
DataSet normal_sample(ModelPair& pair, int64_t run, const CompareOptions& options) {
  InputGenerator generator(options.seed, run * InputGenerator::kinds);
  DataSet sample{fmt::format("run {}", run + 1), {}};
  for (size_t binding = 0; binding < ModelPair::binding_choices; ++binding) {
    sample.inputs = pair.draw_inputs(generator, binding);
    if (!rejection([&] { pair.run(Side::Reference, Mode::Fast, sample.inputs); })) break;
  }
  return sample;
}

}  // namespace

std::vector<QuantizationError::Layer> QuantizationError::worst_layers(size_t count) const {
  Ints order = iota(0, std::ssize(layers));
  std::ranges::sort(order, {}, [&](int64_t i) { return std::pair(layers[i].local, i); });
  order.resize(std::min(count, order.size()));
  return gathered(layers, order);
}

double QuantizationError::lowest_sqnr() const {
  double lowest = INFINITY;
  for (const Output& output : outputs) lowest = std::min(lowest, output.ratio.decibels());
  return lowest;
}

QuantizationError measure_quantization_error(const NamedModel& a, const NamedModel& b, const std::vector<DataSet>& data,
                                             const CompareOptions& options, int64_t layer_samples) {
  ModelPair pair(a, b, options);
  QuantizationError error{.samples = data.empty() ? options.runs : std::ssize(data),
                          .has_generated_inputs = data.empty()};
  for (const Output& output : a.model.main().outputs()) error.outputs.push_back({output.name});
  require(error.outputs.size() == b.model.main().outputs().size(), "the models give {} and {} outputs",
          error.outputs.size(), b.model.main().outputs().size());
  std::optional<LayerMeter> meter;
  if (layer_samples > 0) meter.emplace(pair, options);
  Progress progress(options.host, "measuring", error.samples);
  for (int64_t i = 0; i < error.samples; ++i, progress.advance()) {
    const DataSet sample = data.empty() ? normal_sample(pair, i, options) : data[i];
    in_context(sample.name, [&] {
      const Tensors inputs = as_imported(sample.inputs, pair.inputs(Side::Reference));
      const Tensors exact = pair.run(Side::Reference, Mode::Fast, inputs),
                    actual = pair.run(Side::Candidate, Mode::Fast, inputs);
      for (size_t k = 0; k < exact.size(); ++k)
        in_context("output " + quote(error.outputs[k].name), [&] { error.outputs[k].ratio.add(exact[k], actual[k]); });
      if (i < layer_samples) meter->add(inputs);
    });
  }
  if (meter) error.layers = meter->layers();
  return error;
}

}  // namespace circlet
