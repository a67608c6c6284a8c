#include "compare/quantized/quantization_error.h"

#include <algorithm>
#include <cmath>

#include "compare/quantized/layer_meter.h"
#include "interpreter/kernel_call.h"

namespace circlet {
namespace {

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

/// `see_inputs` gets each sample as A has read it.
QuantizationError error_of_outputs(ModelPair pair, const std::vector<DataSet>& data, const CompareOptions& options,
                                   const std::vector<State>& states, const std::function<void(DataSet)>& see_inputs) {
  const Graph& exact_graph = pair.graph(Side::Reference);
  QuantizationError error{.samples = data.empty() ? options.runs : std::ssize(data),
                          .has_generated_inputs = data.empty()};
  require(exact_graph.outputs().size() == pair.graph(Side::Candidate).outputs().size(),
          "the models give {} and {} outputs", exact_graph.outputs().size(),
          pair.graph(Side::Candidate).outputs().size());
  const OutputParts parts(exact_graph);
  constexpr int64_t few_samples = 16;
  OutputMeter outputs(parts);
  std::vector<OutputMeter> singles;
  Progress progress(options.host, "measuring", error.samples);
  Tensors last_exact, last_actual;
  for (int64_t i = 0; i < error.samples; ++i, progress.advance()) {
    const DataSet sample = data.empty() ? normal_sample(pair, i, options) : data[i];
    in_context(sample.name, [&] {
      const Tensors given = as_imported(sample.inputs, pair.inputs(Side::Reference));
      const Tensors inputs = with_states(given, last_exact, exact_graph, states);
      const auto run = [&](const Interpreter::Observer& see) {
        return pair.run(Side::Reference, Mode::Fast, inputs, see);
      };
      const OutputParts::Expected exact = parts.expected(inputs, run);
      last_exact = exact.outputs;
      last_actual = pair.run(Side::Candidate, Mode::Fast, with_states(given, last_actual, exact_graph, states));
      OutputMeter alone(parts);
      alone.add(exact, last_actual);
      outputs.add(alone);
      if (error.samples <= few_samples) singles.push_back(alone);
      error.worst_samples.emplace_back(QuantizationError{alone.errors()}.lowest_sqnr(), sample.name);
      see_inputs({sample.name, inputs});
    });
  }
  constexpr size_t most_samples = 8;
  std::ranges::sort(error.worst_samples);
  error.worst_samples.resize(std::min(error.worst_samples.size(), most_samples));
  error.outputs = outputs.errors();
  if (singles.size() > 1) error.standard_errors = jackknife(singles, parts);
  return error;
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
  std::vector<DataSet> for_layers;
  const auto keep = [&](DataSet sample) {
    if (std::ssize(for_layers) < layer_samples) for_layers.push_back(std::move(sample));
  };
  QuantizationError error = error_of_outputs({a, b, options, data.size() != 1}, data, options, states, keep);
  if (for_layers.empty()) return error;
  ModelPair pair(a, b, options, for_layers.size() > 1);
  LayerMeter meter(pair, options);
  Progress progress(options.host, "measuring layers", for_layers.size());
  for (const DataSet& sample : for_layers)
    in_context(sample.name, [&] { meter.add(sample.inputs); }), progress.advance();
  error.layers = meter.layers();
  return error;
}

}  // namespace circlet
