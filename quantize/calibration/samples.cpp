#include "quantize/calibration/samples.h"

#include <array>
#include <optional>

#include "compare/metrics/metrics.h"
#include "interpreter/evaluate.h"

namespace circlet::quantizer {
namespace {

/// An image for an input that was made channels-last may come in either layout.
Tensor in_layout_of(const Type& port, const Tensor& given) {
  const Ints to_channels_last{0, 2, 3, 1};
  if (given.rank() != 4 || may_equal(given.extents(), port.shape) ||
      !may_equal(gathered(given.extents(), to_channels_last), port.shape))
    return given;
  return evaluate(Op::Transpose, std::array{given, Tensor::of({4}, to_channels_last).converted(DType::I32)}, {})[0];
}

std::vector<Tensor> as_inputs_of(const Graph& graph, const std::vector<Tensor>& stored) {
  std::vector<Tensor> inputs = as_imported(stored, graph.inputs());
  require(inputs.size() == graph.inputs().size(), "it has {} tensors, but the model takes {}", inputs.size(),
          graph.inputs().size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = in_layout_of(graph.inputs()[i]->type, inputs[i]);
    require(is_finite(inputs[i]), "input {} holds NaN or an infinity", quote(graph.inputs()[i]->name));
  }
  return inputs;
}

}  // namespace

void Samples::run(const Model& model, std::string_view task, const Visitor& visit) {
  constexpr int64_t max_probes = 8;
  const Graph& graph = model.main();
  Interpreter interpreter(model, {.threads = threads_});
  const bool keeps_probes = probes_.empty();
  std::optional<Progress> progress;
  int64_t index = 0;
  const auto run_sample = [&](DataSet sample, int64_t count) {
    if (!progress) progress.emplace(host_, task, count);
    in_context(sample.name, [&] {
      sample.inputs = as_inputs_of(graph, sample.inputs);
      interpreter.run(sample.inputs, [&](const Node& node, const std::vector<Tensor>& results) {
        for (size_t i = 0; i < results.size(); ++i) visit(*node.outputs[i], results[i]);
      });
      for (size_t i = 0; i < sample.inputs.size(); ++i) visit(*graph.inputs()[i], sample.inputs[i]);
    });
    if (index++ % ((count + max_probes - 1) / max_probes) == 0 && keeps_probes) probes_.push_back(std::move(sample));
    progress->advance();
  };
  in_context("--calibration", [&] {
    source_(graph, run_sample);
    require(index > 0, "it gives no sample");
  });
}

}  // namespace circlet::quantizer
