#include "driver/encoder_samples.h"

#include "interpreter/interpreter.h"
#include "ir/metadata/encoder.h"
#include "passes/decoder/decoder.h"
#include "quantize/calibration/texts.h"

namespace circlet::driver {
namespace {

class SampleCompleter {
 public:
  explicit SampleCompleter(const Model& both)
      : ports(given_inputs_of(both)), results_(encoder_results(both)), encoder_(encoder_of(both)) {}

  const Graph ports;

  std::vector<Tensor> inputs_for(const Graph& both, const std::vector<Tensor>& stored) {
    const std::vector<Tensor> given = as_imported(stored, ports.inputs());
    require(given.size() == ports.inputs().size(), "it has {} tensors, but the tokens and the encoder's inputs are {}",
            given.size(), ports.inputs().size());
    std::vector<Tensor> inputs = quantizer::inputs_for_tokens(both, states_of_exported(both), given[0]);
    std::ranges::copy(given, inputs.begin());
    const std::vector<Tensor> encoded = interpreter_.run({given.begin() + 1, given.end()});
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::string& name = both.inputs()[i]->name;
      const auto result = std::ranges::find(results_, name, &State::input);
      if (result != results_.end()) inputs[i] = encoded[result - results_.begin()];
      require(static_cast<bool>(inputs[i]), "no sample gives the decoder's input {}: use --fix_input", quote(name));
    }
    return inputs;
  }

 private:
  std::vector<State> results_;
  Model encoder_;
  Interpreter interpreter_{encoder_, {.threads = all_cores()}};
};

}  // namespace

SampleSource completed_samples(const Model& both, const SampleSource& given) {
  return [given, completer = std::make_shared<SampleCompleter>(both)](const Graph& graph, const SampleVisitor& visit) {
    given(completer->ports, [&](DataSet sample, int64_t count) {
      sample.inputs = in_context(sample.name, [&] { return completer->inputs_for(graph, sample.inputs); });
      visit(std::move(sample), count);
    });
  };
}

}  // namespace circlet::driver
