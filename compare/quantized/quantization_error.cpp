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
