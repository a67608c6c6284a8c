#include "driver/options.h"

#include <fmt/ranges.h>

#include <cmath>

#include "passes/one_compat/flags.h"

namespace circlet::driver {
namespace {

constexpr auto advanced = Option::Visibility::Advanced;

// clang-format off
OptionTable import_option_table(ImportOptions& o) {
  return {
    {"input_shapes", &o.input_shapes, "Fix the shapes of inputs, but for each -1: ids[1,128],mask[1,128]"},
    {"dim", &o.dims, "Fix a dynamic dimension by its name: batch=1"},
    {"dynamic_batch_to_single_batch", &o.dynamic_batch_to_single_batch, "Fix each input's first dimension at 1, if it is dynamic", advanced},
    {"encoder", &o.encoder, "With --kv_cache, the ONNX model whose results the decoder attends to. It becomes the signature encode", advanced},
    {"fix_input", &o.fix_input, "Make an input a constant: use_cache_branch=true or scales=[0.5,1]"},
    {"max_detections", &o.max_detections, "Pad the result of each NonMaxSuppression to this many rows, and add a count", advanced},
    {"random_inputs", &o.random_inputs, "Make the noise of each random operator an input", advanced},
    {"inputs", &o.inputs, "Start the model at these tensors: a,b"},
    {"outputs", &o.outputs, "End the model at these tensors: c,d", Option::Visibility::Common, "change_outputs"},
    {"keep_ops", &o.keep_ops, "Write these ONNX operators or functions whole, as CUSTOM operators: A,B", advanced},
  };
}

OptionTable media_option_table(MediaOptions& o) {
  return {
    {"mean", &o.mean, "Take pixels as bytes, and subtract this from each channel, in units of 0 to 255: 123.675,116.28,103.53"},
    {"std", &o.deviation, "Then divide each channel by this: 58.395,57.12,57.375"},
    {"bgr", &o.bgr, "The model was trained on blue, green and red, which is then the order of --mean and --std", advanced},
    {"resize", &o.resize, "How a picture gets the input's size: crop, stretch or letterbox. The default is crop", advanced},
    {"preprocessor", &o.preprocessor, "Take all of that from the preprocessor_config.json of a Hugging Face model"},
    {"sample_rate", &o.sample_rate, "The rate that WAV files must have. The default is 16000", advanced},
  };
}

Option report_option(std::string& path) {
  return {"report", &path, "Write what was done and found as one self-contained HTML page"};
}

Option loop_work_option(double& work) {
  return {"max_loop_work", &work, "Stop a WHILE after so many operations: inf never does", advanced};
}

Option calibration_option(std::string& path) {
  return {"calibration", &path, "Samples of the real inputs: a folder of arrays, pictures or sounds, an HDF5 file or a list of files"};
}

Option explain_option(bool& explain) {
  return {"explain", &explain, "Say what each norm became, why rules declined, and why each Transpose or float operator is left"};
}

}  // namespace

OptionTable option_table(PipelineOptions& o) {
  OptionTable table{
    {"target", &o.target, "Do everything for a destination: one, onert, npu, litert, litert-lm, tflite-micro, ethos-u55, ethos-u85, onnx, qdq, htp or a file, MY_NPU.toml"},
    {"O0", &o.O0, "Do not optimize: write the naive import"},
    {"O1", &o.O1, "Fold, simplify and fuse, with stock operators only"},
    {"fuse_layernorm", &o.fuse_layernorm, "Write each LayerNorm as one CUSTOM operator"},
    {"ln_to_instnorm", &o.ln_to_instnorm, "Write each LayerNorm as INSTANCE_NORM between Transposes"},
    {"ln_to_batched_instnorm", &o.ln_to_batched_instnorm, "The same with rows as the batch, and no Transpose", advanced},
    {"ln_to_rmsnorm", &o.ln_to_rmsnorm, "Write each LayerNorm as MEAN, SUB and RMS_NORM", advanced},
    {"fuse_rmsnorm", &o.fuse_rmsnorm, "Write each RMSNorm as RMS_NORM", advanced},
    {"fuse_instnorm", &o.fuse_instnorm, "Write each InstanceNorm as INSTANCE_NORM", advanced},
    {"fuse_groupnorm", &o.fuse_groupnorm, "Write each GroupNorm as one CUSTOM operator", advanced},
    {"fuse_mvn", &o.fuse_mvn, "Write each MeanVarianceNormalization as one CUSTOM operator", advanced},
    {"keep_norms", &o.keep_norms, "Write every normalization as one operator"},
    {"decompose_norms", &o.decompose_norms, "Write every normalization as primitives"},
    {"convert_nchw_to_nhwc", &o.convert_nchw_to_nhwc, "Assign layouts as --O1 does, without its other work", advanced},
    {"nchw_to_nhwc_input_shape", &o.nchw_to_nhwc_input_shape, "Make the inputs of rank 4 channels-last, or with =a,b those named"},
    {"nchw_to_nhwc_output_shape", &o.nchw_to_nhwc_output_shape, "The same for outputs"},
    {"kv_cache", &o.kv_cache, "Give a decoder a cache of this many rows, and static shapes"},
    {"tokens", &o.tokens, "How many tokens it takes in a step. 1,32 writes a graph for each. The default is 1", advanced},
    {"cache_type", &o.cache_type, "With --quantize, the type of the cache: int8, uint8 or int16", advanced},
    {"io_type", &o.io_type, "With int32, narrow the int64 inputs and outputs, and the arithmetic behind them"},
    {"input_type", &o.input_type, "The type of the float inputs, or of each input: float32, uint8, int8 or int16", advanced},
    {"output_type", &o.output_type, "The same for outputs", advanced},
    {"mask_value", &o.mask_value, "Replace the huge negative constants that only reach a softmax by this: -100", advanced},
    {"quantize", &o.quantize, "Compute in integers: uint8, int8 or int16. It needs --calibration"},
    {"weights", &o.weights, "Store the weights in fewer bits: float16, int8 or int4"},
    {"rotate", &o.rotate, "With --quantize, whether to rotate a transformer's residual stream into its weights: auto, always or never", advanced},
    {"min_sqnr", &o.min_sqnr, "Take the cheapest plan in which each part of an output keeps these decibels, or write nothing"},
    {"state", &o.state, "Give an output and the input that it is fed back to one type and scale: OUTPUT=INPUT", advanced},
    {"max_int16_share", &o.max_int16_share, "How much of the layers' multiply-adds an 8-bit model may do in 16 bits", advanced},
    {"max_int8_share", &o.max_int8_share, "How many of the weights may get 8 bits with --weights int4, where samples show the need. The default is 0.375", advanced},
    {"sampled_texts", &o.sampled_texts, "How many texts a decoder writes to calibrate --weights on. The default for int4 is 16", advanced},
    {"config", &o.config, "A JSON file, as ONE's, that sets the types of some layers", advanced},
  };
  for (const OneFlag& flag : one_flags()) table.push_back({std::string(flag.name), &o.one_flags, summary_of(flag), advanced});
  return table;
}

OptionTable option_table(CompileOptions& o) {
  return concatenated(concatenated(option_table(o.pipeline), concatenated(import_option_table(o.import), media_option_table(o.media))), {
    calibration_option(o.calibration),
    {"save_config", &o.save_config, "Write the type that each layer got as a file for --config", advanced},
    {"verify", &o.verify, "Write only if the values held, and otherwise name the pass that changed them"},
    explain_option(o.explain),
    report_option(o.report),
    {"verbose", &o.verbose, "Name each pass that changed the model, and the operators that came and went", advanced, "V"},
    {"mute_warnings", &o.mute_warnings, "Print no notes", advanced},
    {"check_shapeinf", &o.check_shapeinf, "Fail if any tensor has a dynamic dimension", advanced},
    {"check_dynshapeinf", &o.check_dynshapeinf, "Fail if all dimensions of any tensor are dynamic", advanced},
    {"generate_profile_data", &o.generate_profile_data, "Record the origins of each operator in ONE's two tables", advanced},
    {"save_ops", &o.save_ops, "Write the names of the operators to OUTPUT.ops, and no model", advanced},
    {"shuffle_weight_to_16x1float32", &o.shuffle_weights, "Store the weights of FULLY_CONNECTED in blocks of 16 rows", advanced},
    {"sparsify_tensor", &o.sparsify_tensor, "Store the constant of this name sparsely", advanced},
    {"sparsify_traversal_order", &o.sparse_format.traversal_order, "The order in which its axes, and then those of its blocks, are stored", advanced},
    {"sparsify_format", &o.sparse_format.dense_axes, "For each of its axes, d for dense or s for sparse. The default is d,s", advanced},
    {"sparsify_block_size", &o.sparse_format.block_size, "The size of its blocks along each axis of the block map", advanced},
    {"sparsify_block_map", &o.sparse_format.block_map, "The axes that its blocks span", advanced},
  });
}

OptionTable option_table(ValueTestOptions& o) {
  OptionTable table{
    {"data", &o.data, "The inputs: a folder, an .npy, .pb, HDF5, JPEG, PNG, WAV or raw file, or a prefix"},
    {"expected", &o.expected, "Without B, the outputs, unless --data is a folder that has them"},
    {"seed", &o.compare.seed, "The seed of the generated inputs"},
    {"runs", &o.compare.runs, "How many inputs to generate"},
    {"rtol", &o.compare.tolerance.relative, "The tolerance, as a fraction of each output's range"},
    {"atol", &o.compare.tolerance.absolute, "An absolute error that is tolerated on top"},
    {"min_sqnr", &o.min_sqnr, "For a quantized B: pass if each output has this SQNR in decibels, whatever the tolerance"},
    loop_work_option(o.compare.max_loop_work),
    {"save", &o.save, "A folder for a reproducer: the input that shows a difference, and both models cut down to it"},
    {"json", &o.json, "Print the report as JSON"},
    report_option(o.report),
  };
  for (const Score& score : all_scores()) {
    table.push_back({fmt::format("print_{}", score.key), &o.printed_scores, fmt::format("{} of each output, over all inputs", score.title), advanced});
  }
  return concatenated(table, concatenated(import_option_table(o.import), media_option_table(o.media)));
}

OptionTable option_table(RunOptions& o) {
  return concatenated({
    {"signature", &o.signature, "Run the graph of this signature instead of the first: tokens_32"},
    {"threads", &o.threads, "How many threads to use"},
    {"repeat", &o.repeat, "Run this many times after one set-up, and print the median time"},
    {"profile", &o.profile, "Print the time of each kind of operator, and the slowest nodes"},
    {"no-fuse", &o.no_fuse, "Run each operator as it is written"},
    {"reference", &o.reference, "The same, with the reference kernels instead of the fast ones"},
    loop_work_option(o.max_loop_work),
    {"input_shapes", &o.input_shapes, "The shapes of raw inputs that have dynamic dimensions: a[1,3],b[2]"},
  }, media_option_table(o.media));
}

OptionTable option_table(InspectOptions& o) {
  return concatenated({
    {"graph", &o.graph, "Print each operator, with its operands and types"},
    {"json", &o.json, "Print the summary, or the result of --check, as JSON"},
    {"check", &o.check, "List all that the target cannot run, and exit with 1 if there is any"},
    {"target", &o.target, "For --check, and to estimate the cycles: one, onert, npu, litert, litert-lm, tflite-micro, ethos-u55, ethos-u85 or a file, MY_NPU.toml"},
    {"c_header", &o.c_header, "Print a C header for firmware, with the file's bytes, its ports and its operators"},
    {"print_target", &o.print_target, "Print the file of a built-in target, to start your own from"},
    {"operators", &o.operators, "List the operators in the order of the file", advanced},
    {"conv2d_weight", &o.conv2d_weight, "List each convolution with the source of its weights", advanced},
    {"op_version", &o.op_version, "List each kind of operator with its highest version", advanced},
    {"tensor_dtype", &o.tensor_dtype, "List each tensor with its element type", advanced},
    {"constants", &o.constants, "List the names of the constants", advanced},
    {"tensor_shape", &o.tensor_shape, "List each tensor with its shape", advanced},
  }, import_option_table(o.import));
}

OptionTable option_table(OptOptions& o) {
  return concatenated({
    {"passes", &o.passes, "Run these passes or single rules, once each: canonicalize,cse"},
    {"list_passes", &o.list_passes, "Print the name and the job of each pass"},
    {"print_after_all", &o.print_after_all, "Print the IR to standard error after each pass that changed it"},
    {"print_constants", &o.print_constants, "Print all elements of large constants, so that the text can be read back"},
    explain_option(o.explain),
    calibration_option(o.calibration),
  }, option_table(o.pipeline));
}
// clang-format on

void validate(const PipelineOptions& options) {
  PipelineOptions copy = options;
  const OptionTable table = option_table(copy);
  using Group = std::vector<std::string_view>;
  for (Group exclusive : {Group{"O0", "O1"}, Group{"keep_norms", "decompose_norms"},
                          Group{"ln_to_instnorm", "ln_to_batched_instnorm", "ln_to_rmsnorm"}}) {
    std::erase_if(exclusive, [&](std::string_view name) { return !find_option(table, name).is_on(); });
    require<UsageError>(exclusive.size() <= 1, "--{} contradict each other: choose one",
                        fmt::join(exclusive, " and --"));
  }
  const auto require_among = [](std::string_view flag, std::optional<DType> given, const std::vector<DType>& dtypes) {
    std::vector<std::string> names;
    std::ranges::transform(dtypes, std::back_inserter(names), long_name);
    if (given && std::ranges::count(dtypes, *given) == 0)
      fail<UsageError>("--{} takes {}, not {}", flag, fmt::join(names, " or "), long_name(*given));
  };
  require_among("io_type", options.io_type, {DType::I32});
  require_among("quantize", options.quantize, {DType::U8, DType::I8, DType::I16});
  require_among("weights", options.weights, {DType::F16, DType::I8, DType::I4});
  require_among("cache_type", options.cache_type, {DType::U8, DType::I8, DType::I16});
  require<UsageError>(!options.quantize || options.weights != DType::F16,
                      "--quantize and --weights float16 contradict each other: choose one");
  require<UsageError>(!options.cache_type || (options.quantize && options.kv_cache),
                      "--cache_type goes with --kv_cache and --quantize");
  require<UsageError>(options.rotate == "auto" || options.rotate == "always" || options.rotate == "never",
                      "--rotate takes auto, always or never, not {}", quote(options.rotate));
  require<UsageError>(options.rotate != "always" || options.quantize, "--rotate goes with --quantize");
  require<UsageError>(!options.samples || options.is_lossy(), "--calibration goes with --quantize or --weights");
  require<UsageError>(options.config.empty() || options.quantize, "--config goes with --quantize");
  require<UsageError>(options.state.empty() || options.quantize, "--state goes with --quantize");
  require<UsageError>(std::isfinite(options.min_sqnr.value_or(0)), "--min_sqnr must be finite");
  require<UsageError>(!options.min_sqnr || options.calibrates(), "--min_sqnr goes with --quantize and --calibration");
  require<UsageError>(Interval{0, 1}.contains(options.max_int16_share.value_or(0)), "--max_int16_share takes 0 to 1");
  require<UsageError>(Interval{0, 1}.contains(options.max_int8_share.value_or(0)), "--max_int8_share takes 0 to 1");
  require<UsageError>(!options.max_int8_share || (options.weights == DType::I4 && !options.quantize),
                      "--max_int8_share goes with --weights int4, and not with --quantize");
  require<UsageError>(options.sampled_texts.value_or(0) >= 0, "--sampled_texts takes a count");
  require<UsageError>(!options.sampled_texts ||
                          (options.kv_cache && !options.quantize && options.weights.value_or(DType::F16) != DType::F16),
                      "--sampled_texts goes with --kv_cache and --weights int4 or int8, and not with --quantize");
  require<UsageError>(options.kv_cache || options.tokens.empty(), "--tokens goes with --kv_cache");
  require<UsageError>(!options.quantize || !options.target || !options.target->has_litert_lm_ports,
                      "LiteRT-LM feeds and reads floats: use --weights, and not --quantize");
  require<UsageError>(options.kv_cache.value_or(1) > 0, "--kv_cache takes a positive number of rows");
  for (const int64_t count : options.tokens) {
    require<UsageError>(count > 0 && count <= *options.kv_cache, "--tokens takes 1 to {}, the rows of the cache",
                        *options.kv_cache);
    require<UsageError>(std::ranges::count(options.tokens, count) == 1, "--tokens: {} is given twice", count);
  }
  const double mask = options.mask_value.value_or(-1);
  require<UsageError>(mask < 0 && std::isfinite(static_cast<float>(mask)),
                      "--mask_value takes a finite negative number");
}

void validate(const CompileOptions& options) {
  validate(options.pipeline);
  const bool has_encoder = !options.import.encoder.empty();
  require<UsageError>(!has_encoder || options.pipeline.kv_cache, "--encoder goes with --kv_cache");
  require<UsageError>(
      !has_encoder || !(options.pipeline.nchw_to_nhwc_input_shape || options.pipeline.nchw_to_nhwc_output_shape),
      "--encoder does not go with --nchw_to_nhwc_input_shape or --nchw_to_nhwc_output_shape");
  require<UsageError>(options.save_config.empty() || options.pipeline.quantize, "--save_config goes with --quantize");
  require<UsageError>(options.sparsify_tensor.empty() || !options.sparse_format.block_size.empty(),
                      "--sparsify_tensor: it needs --sparsify_block_size");
}

void validate(const RunOptions& options) {
  constexpr int64_t max_threads = 1024;
  require<UsageError>(options.threads > 0 && options.threads <= max_threads, "--threads takes 1 to {}", max_threads);
  require<UsageError>(options.max_loop_work > 0, "--max_loop_work takes a positive number");
  require<UsageError>(options.repeat.value_or(1) > 0, "--repeat takes a positive count");
}

void validate(const InspectOptions& options) {
  require<UsageError>(!options.check || options.target, "--check needs a target: --check --target npu");
  require<UsageError>(!options.target || !(options.graph || options.lists()),
                      "--target goes only with the summary and with --check");
  require<UsageError>(!options.graph || !(options.json || options.check),
                      "--graph goes with neither --json nor --check");
  const bool reads_the_graph =
      options.graph || options.json || options.check || options.import.fixes_shapes() || options.import.cuts();
  require<UsageError>(!options.c_header || !(reads_the_graph || options.target || options.lists()),
                      "--c_header goes with no other flag");
  require<UsageError>(!options.lists() || !reads_the_graph,
                      "--operators and ONE's other lists go only with each other");
}

void validate(const ValueTestOptions& options) {
  require<UsageError>(std::isfinite(options.min_sqnr.value_or(0)), "--min_sqnr must be finite");
  require<UsageError>(options.compare.max_loop_work > 0, "--max_loop_work takes a positive number");
  require<UsageError>(options.compare.runs > 0, "--runs must be at least 1");
  for (const double bound : {options.compare.tolerance.relative, options.compare.tolerance.absolute}) {
    require<UsageError>(std::isfinite(bound) && bound >= 0, "--rtol and --atol must be finite and not negative");
  }
}

}  // namespace circlet::driver
