#include "quantize/weights/noise_meter.h"

#include <algorithm>
#include <cmath>

#include "compare/metrics/signal_to_noise.h"
#include "interpreter/evaluate.h"
#include "ir/build/builder.h"

namespace circlet::quantizer {
namespace {

/// The Kullback-Leibler divergence up to the second order is half the variance of the logits' errors, and needs no
/// exponential of them. This is its mean over the rows.
double small_divergence(const Tensor& exact, const Tensor& actual, const std::vector<float>& probabilities) {
  const float *x = exact.as<float>().data(), *y = actual.as<float>().data();
  const int64_t length = exact.extents().back();
  double sum = 0;
  for (int64_t first = 0; first < exact.size(); first += length) {
    double mean = 0, square = 0;
    for (int64_t i = first; i < first + length; ++i) {
      const double error = probabilities[i] > 0 ? y[i] - x[i] : 0;
      mean += probabilities[i] * error;
      square += probabilities[i] * error * error;
    }
    sum += (square - mean * mean) / 2;
  }
  return sum * static_cast<double>(length) / static_cast<double>(exact.size());
}

/// The node with the fast kernels, on `operands` and with `rounded` for each that is the constant `identity`.
std::vector<Tensor> run_with(const Node& node, const std::vector<Tensor>& operands, const std::string& identity,
                             const Tensor& rounded) {
  Model alone;
  Graph& graph = alone.graphs.emplace_back();
  Builder builder(graph, nullptr);
  std::vector<Expr> inputs;
  std::vector<Tensor> given;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Value* operand = node.inputs[i];
    if (operand && operand->constant) {
      inputs.push_back(builder.constant(operand->constant->identity() == identity ? rounded : *operand->constant));
    } else {
      inputs.push_back(operand ? builder(graph.add_input(operand->name, given.emplace_back(operands[i]).type()))
                               : Expr());
    }
  }
  graph.add_output("result", builder.add(node.op, inputs, node.attributes).value());
  return Interpreter(alone, {.threads = all_cores()}).run(given);
}

}  // namespace

WeightNoiseMeter::WeightNoiseMeter(const Model& model, const std::vector<DataSet>& samples, bool gives_logits)
    : graph_(model.main()), interpreter_(model, {.threads = all_cores()}), gives_logits_(gives_logits) {
  for (const DataSet& sample : samples) {
    ExactRun& run =
        runs_.emplace_back(ExactRun{{graph_, interpreter_, sample.inputs, interpreter_.run(sample.inputs)}});
    run.recording.move_window(0, run.recording.schedule().end());
    if (!gives_logits) continue;
    const Tensor likely = evaluate(Op::Softmax, std::array{run.recording.outputs()[0]}, {attr::beta(1)})[0];
    run.probabilities.assign(likely.as<float>().begin(), likely.as<float>().end());
  }
}

double WeightNoiseMeter::noise_of(const Constant& exact, const Tensor& rounded) {
  const std::string identity = exact.identity();
  const auto reads_it = [&](const Node* node) {
    return std::ranges::any_of(node->inputs, [&](const Value* x) {
      return x && x->constant && x->constant->extents() == exact.extents() && x->constant->identity() == identity;
    });
  };
  std::vector<const Node*> readers = graph_.nodes();
  std::erase_if(readers, std::not_fn(reads_it));
  double noise = 0;
  const auto add_noise = [&](const ExactRun& run) {
    Replay replay(run.recording, readers);
    while (const Node* node = replay.next(SIZE_MAX)) {
      std::vector<Tensor> operands = replay.operands_of(*node);
      replay.give(*node, reads_it(node) ? run_with(*node, operands, identity, rounded)
                                        : interpreter_.run_node(*node, std::move(operands)));
    }
    noise += distance(run, replay.outputs());
  };
  // Rounding may change a shape or spoil an index, which counts as the loss of all.
  if (try_input([&] { std::ranges::for_each(runs_, add_noise); })) return 1;
  return std::isfinite(noise) ? noise / static_cast<double>(runs_.size()) : 1;
}

double WeightNoiseMeter::distance(const ExactRun& exact, const std::vector<Tensor>& outputs) const {
  double noise = 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    require(outputs[i].extents() == exact.recording.outputs()[i].extents(), "an output has changed its shape");
    if (gives_logits_) return small_divergence(exact.recording.outputs()[0], outputs[0], exact.probabilities);
    if (outputs[i].dtype() != DType::F32) continue;
    SignalToNoise ratio;
    ratio.add(exact.recording.outputs()[i], outputs[i]);
    noise += std::pow(10, -ratio.decibels() / 10);
  }
  return noise;
}

}  // namespace circlet::quantizer
