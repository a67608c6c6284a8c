#include "compare/quantized/layer_meter.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "compare/quantized/float_twin.h"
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
  if (real.dtype() != DType::F32 || bounds.holds({})) return real;
  Tensor result(DType::F32, real.extents());
  const auto low = static_cast<float>(bounds.low), high = static_cast<float>(bounds.high);
  std::ranges::transform(real.as<float>(), result.as<float>().begin(),
                         [=](float x) { return std::min(std::max(x, low), high); });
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

Tensor real_values(const Value* value, const Tensor& stored) {
  return stored && value->type.quantization ? dequantize(stored, *value->type.quantization, DType::F32) : stored;
}

Model twin_in_reference_order(const ModelPair& pair) {
  Model twin = float_twin_of(pair.model(Side::Candidate));
  const std::vector<const Value*>& own = pair.graph(Side::Candidate).inputs();
  Ints order;
  for (const Value* input : pair.inputs(Side::Candidate)) order.push_back(std::ranges::find(own, input) - own.begin());
  twin.main().set_inputs(gathered(twin.main().inputs(), order));
  return twin;
}

/// The tensors of one run that have yet to be read.
class LiveTensors {
 public:
  LiveTensors(const std::vector<const Value*>& ports, const Tensors& inputs) { give(ports, inputs); }

  Tensors take_operands(const Node& node) {
    Tensors operands;
    for (const Value* x : node.inputs) {
      const auto found = live_.find(x);
      operands.push_back(found == live_.end() ? Tensor() : found->second.tensor);
      if (found != live_.end() && --found->second.readers == 0) live_.erase(found);
    }
    return operands;
  }

  void give(const std::vector<const Value*>& values, const Tensors& tensors) {
    for (size_t i = 0; i < values.size(); ++i) {
      if (!values[i]->uses.empty()) live_[values[i]] = {tensors[i], values[i]->uses.size()};
    }
  }

 private:
  struct Live {
    Tensor tensor;
    size_t readers;
  };
  std::unordered_map<const Value*, Live> live_;
};

}  // namespace

/// Runs B and its twin only as far as it is asked to, and measures the rounding on the way.
class LayerMeter::CandidateRun {
 public:
  struct Results {
    Tensor actual, unrounded;
  };

  CandidateRun(LayerMeter& meter, const Tensors& inputs)
      : meter_(meter),
        actual_(meter.pair_.inputs(Side::Candidate), inputs),
        unrounded_(meter.twin_.main().inputs(), inputs) {
    for (const auto& [reference, match] : meter.matches_) wanted_[match.candidate->producer->id] = {};
  }

  /// For the candidate of a match, and only once.
  Results take(const Value& candidate) {
    run_until(candidate.producer->id + 1);
    return wanted_.extract(candidate.producer->id).mapped();
  }

  void run_until(size_t end) {
    for (; position_ < end; ++position_) {
      const Node &own = *meter_.nodes_[position_], &twin = meter_.twin_.main().node(position_);
      Tensors operands = actual_.take_operands(own);
      const Tensors codes = meter_.pair_.runner(Side::Candidate).run_node(own, operands),
                    unrounded = meter_.twin_runner_.run_node(twin, unrounded_.take_operands(twin));
      actual_.give(own.outputs, codes), unrounded_.give(twin.outputs, unrounded);
      if (!is_measured_layer(own)) continue;

      const Value& result = *own.output();
      std::ranges::transform(own.inputs, operands, operands.begin(), real_values);
      const Tensor local = meter_.twin_runner_.run_node(twin, operands)[0], actual = real_values(&result, codes[0]);
      Ratios& ratios = meter_.ratios_[position_];
      add_as_read(ratios.rounding, result, local, actual);
      if (result.type.quantization)
        add_as_read(ratios.clipping, result, local, clipped(local, covered_by(result.type)));
      if (wanted_.contains(position_)) wanted_[position_] = {actual, unrounded[0]};
    }
  }

 private:
  LayerMeter& meter_;
  LiveTensors actual_, unrounded_;
  size_t position_ = 0;
  std::unordered_map<size_t, Results> wanted_;
};

LayerMeter::LayerMeter(ModelPair& pair, const CompareOptions& options)
    : pair_(pair),
      twin_(twin_in_reference_order(pair)),
      twin_runner_({"B in floats", twin_}, options, false),
      nodes_(pair.graph(Side::Candidate).nodes()),
      ratios_(nodes_.size()),
      is_matched_(nodes_.size()) {}

void LayerMeter::add(const Tensors& inputs) {
  const bool is_first = !std::exchange(has_seen_a_sample_, true);
  if (is_first) find_pairs(inputs);
  CandidateRun candidate(*this, inputs);
  // A runs twice: once exactly, and once so that it resumes from the twin's tensor at each match.
  ModelRunner& reference = pair_.runner(Side::Reference);
  LiveTensors exact_run(pair_.inputs(Side::Reference), inputs), resumed_run = exact_run;
  for (const Node* node : reference.model().main().nodes()) {
    const Tensors exact = reference.run_node(*node, exact_run.take_operands(*node));
    Tensors resumed = reference.run_node(*node, resumed_run.take_operands(*node));
    if (const auto found = exact.size() == 1 ? matches_.find(node->output()) : matches_.end();
        found != matches_.end()) {
      ValueMatch& match = found->second;
      const size_t position = match.candidate->producer->id;
      const auto [actual, unrounded] = candidate.take(*match.candidate);
      const bool fits =
          std::ranges::count(std::array{resumed[0].size(), actual.size(), unrounded.size()}, exact[0].size()) == 3;
      if (is_first) is_matched_[position] = fits && confirm(match, exact[0], resumed[0], unrounded);
      if (fits && is_matched_[position]) {
        const Tensor given = match.as_reference(unrounded, resumed[0].extents());
        if (const std::optional<size_t> owner = weights_before(match)) ratios_[*owner].weights.add(resumed[0], given);
        ratios_[position].accumulated.add(exact[0], match.as_reference(actual, exact[0].extents()));
        resumed[0] = given;
      }
    }
    exact_run.give(node->outputs, exact), resumed_run.give(node->outputs, resumed);
  }
  candidate.run_until(nodes_.size());
}

std::vector<QuantizationError::Layer> LayerMeter::layers() const {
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

void LayerMeter::find_pairs(const Tensors& inputs) {
  ValueMatcher matcher;
  pair_.run(Side::Reference, Mode::Fast, inputs, [&](const Node& node, const Tensors& results) {
    for (size_t i = 0; i < results.size(); ++i) matcher.add_reference(*node.outputs[i], results[i]);
  });
  twin_runner_.run(Mode::Fast, inputs, [&](const Node& node, const Tensors& results) {
    if (is_measured_layer(*nodes_[node.id]) && !is_only_scaled(*node.output()))
      matcher.add_candidate(*node.output(), results[0]);
  });
  std::set<const Value*> taken;
  for (const ValueMatch& match : matcher.nearest_pairs()) {
    if (match.reference->producer->outputs.size() == 1 && taken.insert(match.candidate).second)
      matches_.emplace(match.reference, match);
  }
}

bool LayerMeter::confirm(ValueMatch& match, const Tensor& exact, const Tensor& resumed, const Tensor& unrounded) const {
  const std::optional<ValueMatch> fitted = confirmed(match, exact, unrounded);
  if (!fitted) return false;
  match = *fitted;
  // Two tensors that differ although they are not the results of weights are only alike, as a sum is to its larger
  // term.
  constexpr double least_agreement = 30;
  SignalToNoise ratio;
  ratio.add(resumed, match.as_reference(unrounded, resumed.extents()));
  return ratio.decibels() >= least_agreement || weights_before(match, true);
}

/// The nearest operator with weights or a table that leads to the match, with no other match between them.
/// If it is to be `direct`, only activations and constant arithmetic may lie between them.
std::optional<size_t> LayerMeter::weights_before(const ValueMatch& match, bool direct) const {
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

}  // namespace circlet
