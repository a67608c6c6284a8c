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
#include "ir/ops/quantization_rules.h"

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

/// A decomposed softmax begins with the EXP of a difference.
bool is_exponent(const Value& value) {
  return value.producer && value.producer->op == Op::Sub && value.has_one_use() && value.uses[0].node->op == Op::Exp;
}

/// Whether it is a score or a mask: nothing but softmaxes read it, after it has been scaled, shifted or moved.
bool only_reaches_softmax(const Value& value, int operators_left = 8) {
  const auto starts_softmax = [](const Use& use) {
    return use.node->op == Op::Sub && is_exponent(*use.node->output());
  };
  if (value.output_count > 0 || operators_left == 0) return false;
  // Its other readers then find the maximum.
  return std::ranges::any_of(value.uses, starts_softmax) || std::ranges::all_of(value.uses, [&](const Use& use) {
           const Op op = use.node->op;
           const bool passes_it = selects(op) || op == Op::Add || op == Op::Mul || op == Op::Quantize;
           return op == Op::Softmax || (passes_it && only_reaches_softmax(*use.node->output(), operators_left - 1));
         });
}

/// Beyond these bounds, clipping loses nothing that the readers of a quantized tensor could tell.
Interval read_range(const Value& value) {
  if (value.output_count > 0 || !value.type.quantization) return {};
  if (only_reaches_softmax(value)) return {.low = covered_by(value.type).low};
  Interval read{0, 0};
  for (const Use& use : value.uses)
    read = hull(read, use.node->op == Op::Quantize ? read_range(*use.node->output()) : info(use.node->op).sensitive_to);
  return read;
}

Tensor clipped(const Tensor& real, const Interval& bounds) {
  if (real.dtype() != DType::F32) return real;
  Tensor result = Tensor::copy_of(DType::F32, real.extents(), real.bytes());
  for (float& x : result.as<float>())
    x = std::clamp(x, static_cast<float>(bounds.low), static_cast<float>(bounds.high));
  return result;
}

/// The scores of a softmax matter only through it.
void add_as_read(SignalToNoise& ratio, const Value& value, const Tensor& exact, const Tensor& actual) {
  const Node* reader = value.has_one_use() ? value.uses[0].node : nullptr;
  if (reader && reader->op == Op::Quantize && reader->output()->has_one_use()) reader = reader->output()->uses[0].node;
  if (!reader || (reader->op != Op::Softmax && !is_exponent(value)))
    return ratio.add(clipped(exact, read_range(value)), clipped(actual, read_range(value)));
  const auto weights = [&](const Tensor& scores) { return evaluate(reader->op, {&scores, 1}, reader->attributes)[0]; };
  ratio.add(weights(exact), weights(actual));
}

Interpreter::Observer tracing(TensorTrace& trace) {
  return [&trace](const Node& node, Tensors& results) {
    for (size_t i = 0; i < results.size(); ++i) trace[node.outputs[i]] = results[i];
  };
}

/// A trace keeps the codes, which are smaller.
Tensor real_values(const TensorTrace& trace, const Value* value) {
  const auto& parameters = value->type.quantization;
  return parameters ? dequantize(trace.at(value), *parameters, DType::F32) : trace.at(value);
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
    twin_runner_.run(Mode::Fast, inputs, [&](const Node& node, Tensors& results) {
      if (is_measured_layer(*nodes_[node.id]) && !is_only_scaled(*node.output())) unrounded[node.output()] = results[0];
    });
    for (auto& [value, tensor] : exact) tensor = real_values(exact, value);
    if (!matches_) find_matches(exact, unrounded, inputs);

    twin_runner_.run(Mode::Fast, inputs, [&](const Node& node, Tensors& results) {
      const Node& own = *nodes_[node.id];
      if (is_measured_layer(own)) {
        const Value& result = *own.output();
        add_as_read(ratios_[node.id].rounding, result, results[0], real_values(actual, &result));
        if (result.type.quantization)
          add_as_read(ratios_[node.id].clipping, result, results[0], clipped(results[0], covered_by(result.type)));
      }
      for (size_t i = 0; i < results.size(); ++i) results[i] = real_values(actual, own.outputs[i]);
    });
    run_reference_on(unrounded, inputs, [&](const ValueMatch& match, const Tensor& own, const Tensor& given) {
      const size_t position = match.candidate->producer->id;
      if (const std::optional<size_t> owner = weights_before(match)) ratios_[*owner].weights.add(own, given);
      const Tensor& wanted = exact.at(match.reference);
      ratios_[position].accumulated.add(
          wanted, match.as_reference(real_values(actual, nodes_[position]->output()), wanted.extents()));
      return true;
    });
  }

  std::vector<QuantizationError::Layer> layers() const {
    std::vector<QuantizationError::Layer> layers;
    for (size_t i = 0; i < nodes_.size(); ++i) {
      if (!is_measured_layer(*nodes_[i])) continue;
      const auto& [rounding, clipping, weights, accumulated] = ratios_[i];
      const auto share = [](const SignalToNoise& ratio) { return std::pow(10, -ratio.decibels() / 10); };
      const Value& result = *nodes_[i]->output();
      const char* const cause = share(weights) > share(rounding)        ? "its weights have too few bits"
                                : 2 * share(clipping) > share(rounding) ? "its result leaves the calibrated range"
                                                                        : "its result has too few bits";
      layers.push_back({result.name, op_name(*nodes_[i]), result.type.dtype,
                        SignalToNoise{1, share(rounding) + share(weights)}.decibels(),
                        accumulated.signal > 0 ? std::optional(accumulated.decibels()) : std::nullopt, cause});
    }
    return layers;
  }

 private:
  struct Ratios {
    /// The first includes the second.
    SignalToNoise rounding, clipping, weights, accumulated;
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

  void find_matches(const TensorTrace& exact, const TensorTrace& unrounded, const Tensors& inputs) {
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

Tensors with_states(Tensors inputs, const Tensors& last_outputs, const Graph& graph, const std::vector<State>& states) {
  for (size_t k = 0; k < last_outputs.size(); ++k) {
    const auto state = std::ranges::find(states, graph.outputs()[k].name, &State::output);
    if (state == states.end() || state->axis) continue;
    Tensor& input = inputs.at(std::ranges::find(graph.inputs(), state->input, &Value::name) - graph.inputs().begin());
    if (is_float(input.dtype()) && input.extents() == last_outputs[k].extents()) input = last_outputs[k];
  }
  return inputs;
}

/// The standard error of each output's decibels, from how they change when one sample is left out.
std::vector<double> jackknife(const std::vector<OutputMeter>& samples, const OutputParts& parts) {
  const auto count = static_cast<double>(samples.size());
  std::vector<double> sums, squares;
  for (const OutputMeter& left_out : samples) {
    OutputMeter rest(parts);
    for (const OutputMeter& sample : samples) {
      if (&sample != &left_out) rest.add(sample);
    }
    const std::vector<OutputError> errors = rest.errors();
    sums.resize(errors.size()), squares.resize(errors.size());
    for (size_t k = 0; k < errors.size(); ++k)
      sums[k] += errors[k].ratio.decibels(), squares[k] += std::pow(errors[k].ratio.decibels(), 2);
  }
  for (size_t k = 0; k < sums.size(); ++k)
    squares[k] = std::sqrt(std::fmax(squares[k] - sums[k] * sums[k] / count, 0) * (count - 1) / count);
  return squares;
}

}  // namespace

std::vector<QuantizationError::Layer> QuantizationError::worst_layers(size_t count) const {
  Ints order = iota(0, std::ssize(layers));
  std::ranges::sort(order, {}, [&](int64_t i) { return std::pair(layers[i].local, i); });
  order.resize(std::min(count, order.size()));
  return gathered(layers, order);
}

const OutputError& QuantizationError::worst_output() const {
  return *std::ranges::min_element(outputs, {}, [](const OutputError& each) { return each.ratio.decibels(); });
}

QuantizationError measure_quantization_error(const NamedModel& a, const NamedModel& b, const std::vector<DataSet>& data,
                                             const CompareOptions& options, int64_t layer_samples,
                                             const std::vector<State>& states) {
  ModelPair pair(a, b, options);
  QuantizationError error{.samples = data.empty() ? options.runs : std::ssize(data),
                          .has_generated_inputs = data.empty()};
  require(a.model.main().outputs().size() == b.model.main().outputs().size(), "the models give {} and {} outputs",
          a.model.main().outputs().size(), b.model.main().outputs().size());
  const OutputParts parts(a.model.main());
  constexpr int64_t few_samples = 16;
  OutputMeter outputs(parts);
  std::vector<OutputMeter> singles;
  std::optional<LayerMeter> meter;
  if (layer_samples > 0) meter.emplace(pair, options);
  Progress progress(options.host, "measuring", error.samples);
  Tensors last_exact, last_actual;
  for (int64_t i = 0; i < error.samples; ++i, progress.advance()) {
    const DataSet sample = data.empty() ? normal_sample(pair, i, options) : data[i];
    in_context(sample.name, [&] {
      const Tensors given = as_imported(sample.inputs, pair.inputs(Side::Reference));
      const Tensors inputs = with_states(given, last_exact, a.model.main(), states);
      const auto run = [&](const Interpreter::Observer& see) {
        return pair.run(Side::Reference, Mode::Fast, inputs, see);
      };
      const OutputParts::Expected exact = parts.expected(inputs, run);
      last_exact = exact.outputs;
      last_actual = pair.run(Side::Candidate, Mode::Fast, with_states(given, last_actual, a.model.main(), states));
      OutputMeter alone(parts);
      alone.add(exact, last_actual);
      outputs.add(alone);
      if (error.samples <= few_samples) singles.push_back(alone);
      error.worst_samples.emplace_back(QuantizationError{alone.errors()}.lowest_sqnr(), sample.name);
      if (i < layer_samples) meter->add(inputs);
    });
  }
  constexpr size_t most_samples = 8;
  std::ranges::sort(error.worst_samples);
  error.worst_samples.resize(std::min(error.worst_samples.size(), most_samples));
  error.outputs = outputs.errors();
  if (singles.size() > 1) error.standard_errors = jackknife(singles, parts);
  if (meter) error.layers = meter->layers();
  return error;
}

}  // namespace circlet
