#include "driver/run.h"

#include <chrono>
#include <filesystem>

#include "data/data_sets.h"
#include "data/numbered_files.h"
#include "data/sample_folder.h"
#include "driver/media.h"
#include "frontend/read.h"
#include "interpreter/quantization.h"
#include "passes/pipelines.h"
#include "support/output_file.h"

namespace circlet::driver {
namespace {

class Stopwatch {
 public:
  /// The milliseconds since it was made or last asked.
  double lap() {
    const auto now = std::chrono::steady_clock::now();
    return std::chrono::duration<double, std::milli>(now - std::exchange(last_, now)).count();
  }

 private:
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

std::vector<RunResult::NodeTime> untimed_nodes(const Graph& graph) {
  std::vector<RunResult::NodeTime> nodes;
  for (const Node* node : graph.nodes()) {
    const std::string type = node->outputs.empty() ? "" : fmt::format(": {}", node->output()->type);
    nodes.push_back({op_name(*node), describe(*node) + type});
  }
  return nodes;
}

/// A sound's frames are floats, also for an input that is quantized.
Tensor in_type_of(const Value& input, const Tensor& given) {
  const bool is_real = input.type.quantization && given.dtype() == DType::F32;
  return is_real ? quantize(given, *input.type.quantization, input.type.dtype) : given;
}

/// The results of several samples are stacked along a new first axis.
RunResult run_samples(Runner& runner, const RunRequest& request, const Host& host) {
  require<UsageError>(!request.options.repeat && !request.options.profile,
                      "--repeat and --profile take one tensor file for each input");
  const MediaFormat media{preprocessing_of(runner.model()),
                          requested_media(request.options.media, host).format.sample_rate};
  RunResult result;
  std::vector<Tensor> stacks;
  samples_at(request.inputs, host, media)(runner.graph(), [&](DataSet sample, int64_t count) {
    for (size_t i = 0; i < sample.inputs.size(); ++i)
      sample.inputs[i] = in_type_of(*runner.graph().inputs()[i], sample.inputs[i]);
    const std::vector<Tensor> outputs = in_context(sample.name, [&] { return runner.run(sample.inputs); });
    if (count == 1) return void(stacks = outputs);
    for (size_t k = 0; k < outputs.size(); ++k) {
      const Ints extents = concatenated({count}, outputs[k].extents());
      if (k == stacks.size()) stacks.emplace_back(outputs[k].dtype(), extents);
      require(stacks[k].extents() == extents, "{}: its results have other shapes than the first sample's", sample.name);
      std::ranges::copy(outputs[k].bytes(),
                        stacks[k].bytes().subspan(result.samples.size() * outputs[k].bytes().size()).begin());
    }
    result.samples.push_back(std::move(sample.name));
  });
  write_numbered_outputs(stacks, request.outputs, true, host);
  return result;
}

}  // namespace

Model read_for_running(const ModelSource& source, const RunOptions& options, const Host& host) {
  validate(options);
  const AnonymousDimScope scope;
  Model model = read_model(source.watched_by(host), {.notify = host.notify});
  in_context(source.name, [&] { resolve_onnx_quantization(model); });
  const MediaFormat media = requested_media(options.media, host).format;
  in_context(source.name, [&] { preprocess(model, media.preprocessing); });
  if (!options.no_fuse && !options.reference) in_context(source.name, [&] { fuse_for_running(model); });
  return model;
}

InterpreterOptions interpreter_options(const Model& model, const RunOptions& options) {
  return {.mode = options.reference ? Mode::Reference : Mode::Fast,
          .threads = static_cast<int>(options.threads),
          .max_loop_work = options.max_loop_work,
          .graph = graph_of_signature(model, options.signature)};
}

Runner::Runner(const ModelSource& source, const RunOptions& options, const Host& host)
    : name_(source.name),
      options_(options),
      model_(read_for_running(source, options, host)),
      interpreter_(in_context(name_, [&] { return Interpreter(model_, interpreter_options(model_, options)); })) {}

std::vector<Tensor> Runner::run(const std::vector<Tensor>& inputs, const Interpreter::Observer& observer) {
  return in_context(name_, [&] { return interpreter_.run(inputs, observer); });
}

RunResult run(const RunRequest& request, const Host& caller) {
  const Host host = protecting_inputs(caller);
  const RunOptions& options = request.options;
  Runner runner(request.model, options, host);
  // A prefix may end in a folder, as in "inputs/", whose files are then 0, 1 and so on.
  const bool is_prefix = !tensor_file_at(request.inputs + "0").empty();
  if (std::error_code error;
      !is_prefix && (is_media_path(request.inputs) || std::filesystem::is_directory(request.inputs, error)))
    return run_samples(runner, request, host);
  const NumberedInputs inputs = read_numbered_inputs(runner.graph(), request.inputs, options.input_shapes, host);
  const int64_t runs = options.repeat.value_or(1);
  RunResult result;
  if (options.profile) result.nodes = untimed_nodes(runner.graph());
  std::vector<Tensor> outputs;
  for (int64_t i = 0; i < runs; ++i) {
    outputs.clear();
    Stopwatch whole, each;
    const Interpreter::Observer time_node = [&, position = size_t{0}](const Node&, const std::vector<Tensor>&) mutable {
      result.nodes.at(position++).milliseconds += each.lap() / static_cast<double>(runs);
    };
    outputs = runner.run(inputs.tensors, options.profile ? time_node : nullptr);
    result.milliseconds.push_back(whole.lap());
  }
  write_numbered_outputs(outputs, request.outputs, inputs.any_npy, host);
  return result;
}

}  // namespace circlet::driver
