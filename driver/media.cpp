#include "driver/media.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "support/mapped_file.h"
#include "support/text.h"

namespace circlet::driver {
namespace {

void require_pixel_units(const Standardization& asked) {
  for (const std::vector<double>* numbers : {&asked.mean, &asked.deviation}) {
    const auto is_finite = [](double number) { return std::isfinite(static_cast<float>(number)); };
    require<UsageError>((numbers->size() == 1 || numbers->size() == 3) && std::ranges::all_of(*numbers, is_finite),
                        "--mean and --std take one number, or one for each of three channels");
  }
  const auto is_a_fraction = [](double mean) { return mean > 0 && mean < 1; };
  require<UsageError>(std::ranges::min(asked.deviation) >= 1 && !std::ranges::all_of(asked.mean, is_a_fraction),
                      "--mean and --std are in units of 0 to 255: multiply fractions such as 0.485 and 0.229 by 255");
}

/// Fills the inputs that a sample lacks.
class StateFeeder {
 public:
  StateFeeder(const Model& model, const std::map<std::string, std::string>& states) : model_(model), states_(states) {}

  void complete(std::vector<Tensor>& inputs) {
    const std::vector<const Value*>& ports = model_.main().inputs();
    if (inputs.size() + states_.size() != ports.size()) return;
    for (const Value* port : std::span(ports).subspan(inputs.size())) {
      require(port->type.shape.is_static() && std::ranges::count(std::views::values(states_), port->name) > 0,
              "it has no tensor for input {}, which is no state of a static shape", quote(port->name));
      const Tensor zeros = Tensor::filled(port->type.dtype, port->type.shape.extents(), 0);
      inputs.push_back(last_.try_emplace(port->name, zeros).first->second);
    }
    if (!interpreter_) interpreter_.emplace(model_);
    for (size_t k = 0; const Tensor& result : interpreter_->run(as_imported(inputs, ports))) {
      if (const auto state = states_.find(model_.main().outputs()[k++].name); state != states_.end())
        last_[state->second] = result;
    }
  }

 private:
  const Model& model_;
  const std::map<std::string, std::string>& states_;
  std::optional<Interpreter> interpreter_;
  /// By the name of an input.
  std::map<std::string, Tensor> last_;
};

}  // namespace

PreprocessorConfig requested_media(const MediaOptions& options, const Host& host) {
  PreprocessorConfig config;
  if (const std::string& path = options.preprocessor; !path.empty()) {
    host.before_read(path);
    config = in_context(path, [&] {
      const MappedFile file(path);
      return parse_preprocessor_config(as_text(file.bytes()));
    });
  }
  auto& [standardization, resizing] = config.format.preprocessing;
  if (!standardization && (!options.mean.empty() || !options.deviation.empty() || options.bgr))
    standardization = Standardization();
  if (!options.mean.empty()) standardization->mean = options.mean;
  if (!options.deviation.empty()) standardization->deviation = options.deviation;
  if (options.bgr) standardization->is_bgr = true;
  if (standardization) require_pixel_units(*standardization);
  if (!options.resize.empty()) resizing = {Resizing::mode_named(options.resize), 1, resizing && resizing->is_bicubic};
  config.format.sample_rate = options.sample_rate.value_or(config.format.sample_rate);
  require<UsageError>(config.format.sample_rate > 0, "--sample_rate takes a positive number");
  return config;
}

MediaFormat adopt_media(Model& model, const MediaFormat& requested) {
  preprocess(model, requested.preprocessing);
  return {preprocessing_of(model), requested.sample_rate};
}

InputShapes picture_shapes(const Graph& graph, const Ints& picture_size) {
  InputShapes shapes;
  for (const Value* input : graph.inputs()) {
    Shape shape = input->type.shape;
    if (picture_size.empty() || channel_axis_of_picture(shape) != 1 || shape.is_static()) continue;
    for (int64_t axis = 0; const int64_t usual : concatenated({1, 3}, picture_size)) {
      if (!shape[axis].is_static()) shape[axis] = usual;
      ++axis;
    }
    shapes[input->name] = shape.extents();
  }
  return shapes;
}

SampleSource with_states_fed_back(const Model& model, const std::map<std::string, std::string>& states,
                                  const SampleSource& given) {
  return [=, model = std::make_shared<Model>(model.clone())](const Graph& graph, const SampleVisitor& visit) {
    StateFeeder feeder(*model, states);
    given(graph, [&](DataSet sample, int64_t count) {
      in_context(sample.name, [&] { feeder.complete(sample.inputs); });
      visit(std::move(sample), count);
    });
  };
}

}  // namespace circlet::driver
