#include "driver/compile.h"

#include <chrono>
#include <filesystem>
#include <fstream>

#include "backend/format.h"
#include "backend/onnx/write_onnx.h"
#include "backend/write.h"
#include "compare/quantized/float_twin.h"
#include "driver/encoder_samples.h"
#include "driver/media.h"
#include "frontend/read.h"
#include "ir/analysis/statistics.h"
#include "ir/metadata/origin_tables.h"
#include "ir/text/printer.h"
#include "passes/finalize/signatures.h"
#include "passes/layout/layout.h"
#include "passes/pipelines.h"
#include "passes/quantize/stages.h"
#include "passes/quantize/state.h"
#include "quantize/annotate.h"
#include "quantize/precision/layer_config.h"
#include "support/output_file.h"
#include "support/text.h"
#include "target/legality.h"
#include "target/target_file.h"

namespace circlet::driver {
namespace {

/// For --verbose.
PassObserver tracing_changes(const Model& source, const Host& host) {
  const auto last = std::make_shared<OperatorCounts>(operator_counts(source));
  return [last, &host](const Phase&, const Pass& pass, const Model& model) {
    OperatorCounts changes = operator_counts(model);
    const int64_t total = total_of(changes);
    for (const auto& [name, count] : std::exchange(*last, changes)) changes[name] -= count;
    std::string line = fmt::format("{}: {} operators", pass.name, total);
    for (const auto& [name, change] : changes) {
      if (change != 0) line += fmt::format(", {:+} {}", change, name_text(name));
    }
    host.trace(line);
  };
}

/// `--check_shapeinf` allows no dynamic dimension, and `--check_dynshapeinf` no result that has only those.
void check_shapes(const Model& model, const CompileOptions& options) {
  if (!options.check_shapeinf && !options.check_dynshapeinf) return;
  for (const Graph& graph : model.graphs) {
    for (const Node* node : graph.nodes()) {
      for (const Value* result : node->outputs) {
        const Shape& shape = result->type.shape;
        if (shape.is_static() || (!options.check_shapeinf && std::ranges::any_of(shape, &Dim::is_static))) continue;
        fail("--check_{}shapeinf: {} gives {}", options.check_shapeinf ? "" : "dyn", describe(*node), result->type);
      }
    }
  }
}

void require_readable_size(const Target& target, const Model& model) {
  if (target.takes_large_files) return;
  const uint64_t size = plain_circle_size(model);
  require<Unsupported>(size <= largest_flatbuffer,
                       "{} reads no file above 2 GiB, and this one would have {} bytes: use --target one", target.name,
                       size);
}

/// It checks the exact rewrites, so for a lossy request it checks the model that entered the quantizer.
ComparisonReport verified(const CompileResult& result, const Model* unrounded, const Host& host) {
  const auto rewrite = [&](Model& model, const PassObserver& observer) {
    if (unrounded) return optimize_until_quantization(model, result.pipeline, observer);
    optimize(model, result.pipeline, observer);
  };
  Model rewritten = (unrounded ? *unrounded : result.model).clone();
  if (unrounded) unpin_signature_tensors(rewritten);
  return verify_rewrite(result.source, rewritten, rewrite, {.threads = all_cores(), .host = host});
}

OnnxOptions onnx_options(const Target& target) {
  return {.unsigned_activations = target.scheme.is_unsigned,
          .signed_wide_factors = target.wants("keep_wide_factors_signed")};
}

/// The model in the encodings that the options ask for, which no pass reads.
Model as_stored(Model model, Format format, const CompileOptions& options) {
  if (options.save_ops) return model;
  if (format == Format::Onnx) {
    require<UsageError>(options.sparsify_tensor.empty() && !options.shuffle_weights && !options.generate_profile_data,
                        "ONNX has no place for sparse or shuffled weights, or for profile data");
    to_channels_first(model);
    return model;
  }
  for (const std::string_view table : {source_table_name, op_table_name}) {
    if (options.generate_profile_data && std::ranges::count(model.metadata, table, &Metadata::name) == 0) {
      model.metadata.push_back({std::string(table), ""});
    }
  }
  if (!options.sparsify_tensor.empty()) {
    in_context("--sparsify_tensor", [&] { sparsify(model, options.sparsify_tensor, options.sparse_format); });
  }
  if (options.shuffle_weights) shuffle_weights(model);
  set_file_format(model, format);
  return model;
}

MappedFile in_memory(const Model& stored, const CompileResult& result) {
  if (result.format != Format::Onnx) return circle_in_memory(stored);
  return onnx_in_memory(stored, onnx_options(*result.pipeline.target));
}

/// Returns what --save_config is to write.
std::string run_pipeline(CompileResult& result, const CompileRequest& request, const Host& host) {
  const CompileOptions& options = request.options;
  std::optional<OverallProgress> progress(std::in_place, host, "quantizing", quantization_stages(result.pipeline));
  PassContext context(result.pipeline, progress->host());
  QuantizationState& quantization = *context.quantization;
  quantization.recorded_ranges = recorded_ranges(result.model.main());
  if (request.goal) {
    quantization.goal = [&](const Model& candidate) {
      return request.goal(in_memory(as_stored(candidate.clone(), result.format, options), result));
    };
  }
  optimize(result.model, context, options.verbose ? tracing_changes(result.model, host) : nullptr);
  progress.reset();
  result.remarks = std::move(context.remarks);
  result.quantization_error = quantization.error;
  result.candidates = std::move(quantization.candidates);
  result.chosen = quantization.chosen;
  result.sample_count = quantization.samples.count;
  for (const Remark& remark : result.remarks) {
    if (remark.kind == Remark::Kind::Notice && !options.mute_warnings) host.notify(remark.text);
  }
  std::erase_if(result.remarks, [](const Remark& remark) { return remark.kind == Remark::Kind::Notice; });
  const auto& unrounded = quantization.float_steps ? quantization.float_steps : quantization.float_model;
  if (options.verify) result.verification = verified(result, unrounded.get(), host);
  if (const auto& target = result.pipeline.target) {
    require_readable_size(*target, result.model);
    result.cycles = estimate_cycles(*target, result.model.main());
  }
  return quantization.config;
}

/// The target when the options name none. A file that only changes its format is legalized, but not optimized.
void choose_target(PipelineOptions& pipeline, const Model& model, const CompileRequest& request) {
  if (pipeline.target) return;
  const bool is_onnx = request.format == Format::Onnx, was_tflite = model.file_metadata.format == Format::Tflite;
  const std::optional<Format> named = model_format_of(request.output.value_or(""));
  const bool to_onnx = named == Format::Onnx;
  if (!to_onnx && named.value_or(model.file_metadata.format) != Format::Tflite) {
    pipeline.O0 |= !is_onnx && pipeline.is_lossy() && !pipeline.O1;
    if (is_onnx || pipeline.is_lossy()) pipeline.target = load_target(default_target);
  } else if (to_onnx || !was_tflite || pipeline.O1 || pipeline.is_lossy()) {
    pipeline.O0 |= !is_onnx && !pipeline.O1 && !pipeline.names_a_layout();
    pipeline.target = load_target(to_onnx ? default_onnx_target : default_tflite_target);
  }
}

/// That of the output's extension, or else the target's, or else the source's.
Format output_format(const CompileResult& result, const CompileRequest& request) {
  if (const std::optional<Format> named = model_format_of(request.output.value_or(""))) return *named;
  return result.pipeline.target ? result.pipeline.target->format : result.model.file_metadata.format;
}

/// Exports for Hugging Face leave the size of a picture open, which --preprocessor then gives.
Model read_source(const ModelSource& source, Format format, ImportOptions import, const Ints& picture_size) {
  const auto read = [&] { return format == Format::Onnx ? read_onnx(source, import) : read_circle(source, import); };
  Model model = read();
  InputShapes shapes = picture_shapes(model.main(), picture_size);
  if (shapes.empty()) return model;
  shapes.merge(import.input_shapes);
  import.input_shapes = std::move(shapes);
  import.notify = Host().notify;
  return read();
}

void take_pixels_channels_last(const Model& model, const Standardization& standardization, PipelineOptions& pipeline) {
  const Value& input = *model.main().inputs()[standardization.input];
  std::optional<std::vector<std::string>>& names = pipeline.nchw_to_nhwc_input_shape;
  const bool names_all = names && names->empty();
  if (channel_axis_of_picture(input.type.shape) == 1 && !names_all)
    names = concatenated(names.value_or(std::vector<std::string>()), {input.name});
}

/// A consumer of QDQ ONNX expects the ports of the float model.
void keep_float_ports(PipelineOptions& pipeline) {
  for (std::vector<DType>* types : {&pipeline.input_type, &pipeline.output_type}) {
    if (pipeline.quantize && types->empty()) *types = {DType::F32};
  }
}

uint64_t size_of_files(const std::set<std::string>& paths) {
  uint64_t total = 0;
  for (const std::string& path : paths) {
    std::error_code error;
    const uint64_t size = std::filesystem::file_size(path, error);
    if (!error) total += size;
  }
  return total;
}

/// Weights that were stored in few bits may have been widened for a target that cannot read them.
void report_growth(const CompileResult& result, const Host& host) {
  constexpr uint64_t least_growth = 64 << 10;
  const uint64_t before = result.source_bytes, after = result.result_bytes;
  if (after < before + std::max(least_growth, before / 10) ||
      !(result.source.had_half_weights || is_quantized(result.source)))
    return;
  host.notify(
      fmt::format("the file grows from {:.1f} MB to {:.1f} MB, since the target does not read all weights as they were "
                  "stored: --weights stores them in a form that it reads",
                  static_cast<double>(before) / 1e6, static_cast<double>(after) / 1e6));
}

/// ONE's quantizer gets the config with the float file that the same flags give, if they give one.
std::string for_one(const std::string& config, const CompileResult& result) {
  std::string text = config;
  PipelineOptions options = result.pipeline;
  options.quantize.reset();
  options.weights.reset();
  options.samples = {};
  options.config = {};
  options.input_type.clear();
  options.output_type.clear();
  try_input([&] {
    Model model = result.source.clone();
    optimize(model, options);
    quantizer::keep_names_unique(model);
    text = quantizer::layer_config_for_one(config, model.main());
  });
  return text;
}

/// The config is written first and renamed last, so that both files appear or neither.
void write_results(std::string_view config, const CompileRequest& request, CompileResult& result, const Host& host) {
  const Model& model = result.stored;
  const std::string& config_path = request.options.save_config;
  std::optional<OutputFile> config_file;
  in_context(config_path, [&] {
    if (config_path.empty()) return;
    config_file.emplace(config_path, host).write(std::as_bytes(std::span(config)));
    config_file->flush();
  });
  if (!request.output) {
    result.bytes = in_context(request.source.name, [&] { return in_memory(model, result); });
    result.result_bytes = result.bytes->bytes().size();
  } else if (request.options.save_ops) {
    write_operator_list(model, *request.output, host);
  } else if (result.format == Format::Onnx) {
    result.result_bytes = write_onnx(model, *request.output, onnx_options(*result.pipeline.target), host);
  } else {
    result.result_bytes = write_circle(model, *request.output, host);
  }
  if (config_file) in_context(config_path, [&] { config_file->commit(); });
}

}  // namespace

CompileResult compile(CompileRequest request, const Host& caller) {
  const Host host = protecting_inputs(caller);
  auto& [source, format, output, options, goal] = request;
  Host for_samples = host;
  if (options.mute_warnings) for_samples.notify = Host().notify;
  const PreprocessorConfig media = requested_media(options.media, host);
  // They are opened again once the model has told how it takes pictures.
  if (!options.calibration.empty()) options.pipeline.samples = samples_at(options.calibration, for_samples);
  if (!options.pipeline.config.empty() && !options.pipeline.quantize)
    options.pipeline.quantize = quantizer::default_type_in(options.pipeline.config, host);
  if (options.pipeline.target) std::ranges::for_each(options.pipeline.target->files, host.before_read);
  validate(options);
  require<UsageError>(!goal || options.pipeline.calibrates(), "a goal goes with --quantize and --calibration");
  if (output) require_replaceable(*output);
  if (output && !options.save_ops) require_model_extension(*output);
  const std::string& saved = options.save_config;
  for (const std::string& other : {output.value_or(""), source.name, options.report, options.pipeline.config})
    require<UsageError>(saved.empty() || other.empty() || !is_same_file(saved, other),
                        "{}: --save_config would overwrite {}", saved, other);
  const auto start = std::chrono::steady_clock::now();
  const AnonymousDimScope scope;

  std::set<std::string> files;
  ModelSource watched = source;
  watched.before_read = [&](const std::string& path) { host.before_read(*files.insert(path).first); };
  ImportOptions import = options.import.notifying(options.mute_warnings ? Host() : host);
  import.has_unpadded_cache = options.pipeline.kv_cache.has_value();
  CompileResult result{.source = read_source(watched, format, import, media.picture_size),
                       .pipeline = options.pipeline};
  // The write would find it too, but only after all the work.
  if (output && !options.save_ops) in_context(*output, [&] { host.before_write(*output); });
  const MediaFormat media_format = in_context(source.name, [&] { return adopt_media(result.source, media.format); });
  if (media.format.preprocessing.standardization)
    take_pixels_channels_last(result.source, *media_format.preprocessing.standardization, result.pipeline);
  result.model = result.source.clone();
  SampleSource& samples = result.pipeline.samples;
  if (!options.calibration.empty()) samples = samples_at(options.calibration, for_samples, media_format);
  if (samples && !result.pipeline.state.empty())
    samples = with_states_fed_back(result.source, result.pipeline.state, samples);
  if (samples && !import.encoder.empty()) samples = completed_samples(result.source, samples);
  result.source_bytes = source.in_memory ? source.in_memory->bytes().size() : size_of_files(files);
  choose_target(result.pipeline, result.model, request);
  result.format = output_format(result, request);
  if (result.format == Format::Onnx) keep_float_ports(result.pipeline);
  std::string config = in_context(source.name, [&] { return run_pipeline(result, request, host); });
  in_context(source.name, [&] { check_shapes(result.model, request.options); });

  const std::shared_ptr<const Target>& target = result.pipeline.target;
  if (target && target->format != Format::Tflite && result.format == Format::Tflite)
    in_context(source.name, [&] { require_quantized_kernels(*load_target(default_tflite_target), result.model); });

  result.stored = in_context(source.name, [&] { return as_stored(result.model.clone(), result.format, options); });
  if (options.explain || !options.report.empty())
    result.remarks = concatenated(result.remarks, explain_transposes(result.laid_out()));
  if (!saved.empty() && result.format == Format::Circle) config = for_one(config, result);
  write_results(config, request, result, host);
  if (!options.mute_warnings) report_growth(result, host);
  result.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return result;
}

void require_replaceable(const std::string& output) {
  std::array<char, 16> start{};
  // Opening a pipe would wait for a writer.
  if (std::error_code error; std::filesystem::is_regular_file(output, error)) {
    std::ifstream(output, std::ios::binary).read(start.data(), start.size());
  }
  const auto bytes = std::as_bytes(std::span(start));
  require(!looks_like(bytes, Format::Onnx) || is_own_onnx(bytes),
          "{}: it is an ONNX model, and would be overwritten: are the arguments swapped?", output);
}

void require_model_extension(const std::filesystem::path& output) {
  require<UsageError>(
      !output.has_extension() || model_format_of(output),
      "{}: its extension names no model format: use .circle, .tflite or .onnx. circle-inspect --c_header then prints a "
      "header for that file",
      output.string());
}

void write_operator_list(const Model& model, const std::string& path, const Host& host) {
  std::string text;
  for (const Graph& graph : model.graphs) {
    for (const Node* node : graph.nodes()) {
      text += fmt::format("Circle.{}\n", has(node->op, Trait::Custom) ? "custom" : lowercase(op_name(*node)));
    }
  }
  write_file(path + ".ops", text, host);
}

}  // namespace circlet::driver
