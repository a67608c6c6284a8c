#include "quantize/measure.h"

#include <algorithm>
#include <cmath>

#include "compare/decoding.h"
#include "compare/quantized/float_twin.h"
#include "ir/analysis/cost.h"
#include "quantize/annotate.h"
#include "quantize/calibration/steps.h"
#include "quantize/labels.h"

namespace circlet::quantizer {
namespace {

/// The least share of errors with which so many would be seen among `count`: Wilson's bound, at two deviations.
double least_error_rate(double seen, double count) {
  const double errors = seen * count;
  return (errors + 2 - 2 * std::sqrt(errors * (1 - seen) + 1)) / (count + 4);
}

/// Makes the scores behind a label an output of both graphs. Returns false if the second has lost them to a rewrite.
bool expose_scores(Graph& exact, Graph& quantized, const Value& label) {
  const Value* scores = scores_behind(label);
  if (!scores || scores->output_count > 0) return scores != nullptr;
  const std::vector<const Value*> values = computed_values(quantized);
  const auto twin = std::ranges::find(values, scores->name, &Value::name);
  if (twin == values.end() || (*twin)->type.shape != scores->type.shape) return false;
  exact.add_output(scores->name, scores), quantized.add_output(scores->name, *twin);
  return true;
}

}  // namespace

QuantizationError measure(const Model& exact, const Model& quantized, const std::vector<DataSet>& samples,
                          const Host& host) {
  Model a = exact.clone(), b = quantized.clone();
  const std::vector<Output> ports = a.main().outputs();
  std::vector<size_t> labels;
  for (size_t k = 0; k < ports.size(); ++k) {
    if (expose_scores(a.main(), b.main(), *ports[k].value)) labels.push_back(k);
  }
  use_float_ports(a.main()), use_float_ports(b.main());
  QuantizationError error = measure_quantization_error({"the float model", a}, {"the quantized model", b}, samples,
                                                       {.threads = all_cores(), .is_thrifty = true, .host = host}, 1,
                                                       states_of(quantized).pairs);
  // A few samples may have been lucky, so each figure is lowered by its standard error, up to a doubling of the noise.
  constexpr double largest_margin = 3;
  for (size_t k = 0; double& margin : error.standard_errors) {
    OutputError& output = error.outputs[k++];
    margin = output.agreement ? 0 : std::min(margin, largest_margin);
    output.ratio.noise *= std::pow(10, margin / 10);
  }
  for (const size_t k : labels) {
    OutputError& label = error.outputs[k];
    const int64_t count = error.samples * nominal_bytes({DType::U8, a.main().outputs()[k].value->type.shape});
    if (label.agreement)
      label.ratio = {1, std::pow(least_error_rate(1 - *label.agreement, static_cast<double>(count)), 2)};
  }
  return error;
}

QuantizationError measure_decoder(const Model& exported, const Model* exact_steps, const Model& quantized,
                                  const std::vector<DataSet>& texts, const Host& host) {
  QuantizationError error = compare_decoding({"the float model", exported}, {"the quantized model", quantized}, texts,
                                             {.threads = all_cores(), .host = host})
                                .quantization.value();
  if (!exact_steps) return error;
  const SampleSource first_text = [&](const Graph&, const SampleVisitor& visit) { visit(texts.at(0), 1); };
  const Recipe two_steps{.steps = {.count = 2}};
  DataSet last;
  step_samples(exported, states_of(quantized), first_text, two_steps)(
      exact_steps->main(), [&](DataSet step, int64_t /*count*/) { last = std::move(step); });
  error.layers = measure(*exact_steps, quantized, {last}, host).layers;
  return error;
}

}  // namespace circlet::quantizer
