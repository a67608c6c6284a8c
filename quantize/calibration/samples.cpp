#include "quantize/calibration/samples.h"

#include <algorithm>

#include "compare/metrics/metrics.h"
#include "interpreter/evaluate.h"
#include "ir/metadata/channels_last.h"

namespace circlet::quantizer {
namespace {

/// An image for an input that was made channels-last may come in either layout.
Tensor channels_last(const Tensor& given, const Shape& port) {
  const Ints perm{0, 2, 3, 1};
  if (given.rank() != 4 || may_equal(given.extents(), port) || !may_equal(gathered(given.extents(), perm), port))
    return given;
  return evaluate(Op::Transpose, std::array{given, Tensor::of({4}, perm).converted(DType::I32)}, {})[0];
}

std::vector<Tensor> as_inputs_of(const Model& model, size_t graph, const std::vector<Tensor>& stored) {
  const std::vector<const Value*>& ports = model.graphs[graph].inputs();
  std::vector<Tensor> inputs = as_imported(stored, ports);
  require(inputs.size() == ports.size(), "it has {} tensors, but the model takes {}", inputs.size(), ports.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (graph == 0 && is_made_channels_last(model, PortKind::Input, i))
      inputs[i] = channels_last(inputs[i], ports[i]->type.shape);
    require(is_finite(inputs[i]), "input {} holds NaN or an infinity", quote(ports[i]->name));
  }
  return inputs;
}

}  // namespace

void for_each_sample(const Model& model, const SampleSource& samples, const SampleVisitor& visit, size_t graph) {
  bool has_any = false;
  in_context("--calibration", [&] {
    samples(model.graphs.at(graph), [&](DataSet sample, int64_t count) {
      has_any = true;
      in_context(std::string(sample.name), [&] {
        sample.inputs = as_inputs_of(model, graph, sample.inputs);
        visit(std::move(sample), count);
      });
    });
    require(has_any, "it gives no sample");
  });
}

SplitSamples split_samples(const Model& model, const SampleSource& samples, const Recipe& recipe) {
  const auto is_held_out = [recipe = recipe.verdict](int64_t index, int64_t count) {
    const int64_t held = std::min(count / recipe.one_held_out_of, recipe.max_held_out);
    return held > 0 && (index + 1) * held / count > index * held / count;
  };
  SplitSamples split;
  std::vector<Tensor> first;
  bool any_differs = false, any_is_not_zero = false;
  for_each_sample(model, samples, [&](DataSet sample, int64_t count) {
    if (split.count == 0) first = sample.inputs;
    for (size_t i = 0; i < first.size(); ++i) {
      any_differs = any_differs || !identical(first[i], sample.inputs[i]);
      any_is_not_zero =
          any_is_not_zero || std::ranges::count(sample.inputs[i].to_doubles(), 0.0) < sample.inputs[i].size();
    }
    if (is_held_out(split.count++, count) || count < recipe.verdict.one_held_out_of)
      split.held_out.push_back(std::move(sample));
  });
  require(any_is_not_zero || first.empty(), "--calibration: every sample is all zeros: give the model's real inputs");
  require(any_differs || split.count == 1, "--calibration: all {} samples are alike: give different inputs",
          split.count);
  split.calibration = [=](const Graph& graph, const SampleVisitor& visit) {
    int64_t index = 0;
    samples(graph, [&](DataSet sample, int64_t count) {
      if (!is_held_out(index++, count)) visit(std::move(sample), count);
    });
  };
  return split;
}

}  // namespace circlet::quantizer
