#include "quantize/calibration/samples.h"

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

std::vector<Tensor> as_inputs_of(const Model& model, const std::vector<Tensor>& stored) {
  const std::vector<const Value*>& ports = model.main().inputs();
  std::vector<Tensor> inputs = as_imported(stored, ports);
  require(inputs.size() == ports.size(), "it has {} tensors, but the model takes {}", inputs.size(), ports.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (is_made_channels_last(model, PortKind::Input, i)) inputs[i] = channels_last(inputs[i], ports[i]->type.shape);
    require(is_finite(inputs[i]), "input {} holds NaN or an infinity", quote(ports[i]->name));
  }
  return inputs;
}

}  // namespace

void for_each_sample(const Model& model, const SampleSource& samples, const SampleVisitor& visit) {
  bool has_any = false;
  in_context("--calibration", [&] {
    samples(model.main(), [&](DataSet sample, int64_t count) {
      has_any = true;
      in_context(std::string(sample.name), [&] {
        sample.inputs = as_inputs_of(model, sample.inputs);
        visit(std::move(sample), count);
      });
    });
    require(has_any, "it gives no sample");
  });
}

std::vector<DataSet> some_samples(const Model& model, const SampleSource& samples, int64_t count) {
  std::vector<DataSet> kept;
  int64_t index = 0;
  for_each_sample(model, samples, [&](DataSet sample, int64_t all) {
    if (index++ % ((all + count - 1) / count) == 0) kept.push_back(std::move(sample));
  });
  return kept;
}

}  // namespace circlet::quantizer
