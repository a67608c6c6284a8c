#include "driver/value_test.h"

#include "backend/format.h"
#include "backend/write.h"
#include "compare/decoding.h"
#include "compare/output_results.h"
#include "compare/quantized/float_twin.h"
#include "compare/runners.h"
#include "data/data_sets.h"
#include "driver/media.h"
#include "frontend/read.h"
#include "ir/metadata/channels_last.h"
#include "ir/metadata/encoder.h"
#include "passes/pipelines.h"

namespace circlet::driver {
namespace {

Model read_in_source_layout(const ModelSource& source, const ImportOptions& import) {
  Model model = read_model(source, import);
  in_context(source.name, [&] {
    restore_source_layout(model);
    resolve_onnx_quantization(model);
  });
  return model;
}

/// A graph with only the inputs of `a`, in which those that `b` has fixed are static. Data must fit both.
Graph common_inputs(const Graph& a, const Graph& b) {
  Graph common;
  for (const Value* input : a.inputs()) {
    const auto other = std::ranges::find(b.inputs(), input->name, &Value::name);
    const bool is_fixed = other != b.inputs().end() && (*other)->type.shape.is_static() &&
                          may_equal((*other)->type.shape, input->type.shape);
    common.add_input(input->name, is_fixed ? input->type.with((*other)->type.shape) : input->type);
  }
  return common;
}

std::vector<DataSet> read_data(const Model& a, const Model* b, const ValueTestOptions& options,
                               const MediaFormat& media, const Host& host) {
  if (options.data.empty()) return {};
  if (b && encoder_graph(a) == 0) return read_data_sets(given_inputs_of(a), options.data, false, {}, host);
  if (b && !is_decoder_and_its_step(a, *b))
    return read_data_sets(common_inputs(a.main(), b->main()), options.data, false, {}, host, media);
  return read_data_sets(a.main(), options.data, b == nullptr, options.expected, host, media);
}

/// With no option, the passes only lower what no file can hold.
void write_as_it_is(const Model& source, const std::string& path, const Host& host) {
  Model model = source.clone();
  optimize(model, {});
  set_file_format(model, Format::Circle);
  write_circle(model, path, host);
}

/// Gives each output the verdict of its SQNR.
ComparisonReport judged_by_sqnr(ComparisonReport report, double min_sqnr) {
  report.min_sqnr = min_sqnr;
  for (SampleResult& sample : report.comparison.samples) {
    for (size_t i = 0; OutputResult & result : sample.output_results) {
      result.verdict =
          report.quantization->outputs[i++].ratio.decibels() >= min_sqnr ? Verdict::Approximate : Verdict::Different;
      result.reason.clear();
    }
  }
  return report;
}

/// With the metrics and the scores of each sample, but with no runs in float64.
ComparisonReport compare_quantized(const NamedModel& a, const NamedModel& b, const std::vector<DataSet>& data,
                                   const CompareOptions& options) {
  ComparisonReport report{.quantization = measure_quantization_error(a, b, data, options)};
  for (const auto& output : report.quantization->outputs) report.comparison.outputs.push_back(output.name);
  if (data.empty()) return report;
  ModelPair pair(a, b, options);
  for (const DataSet& sample : data) {
    const std::vector<Tensor> inputs = as_imported(sample.inputs, pair.inputs(Side::Reference));
    const std::vector<Tensor> expected = pair.run(Side::Reference, Mode::Fast, inputs);
    report.comparison.samples.push_back(
        {sample.name,
         {},
         judge_stored(a.model.main(), expected, pair.run(Side::Candidate, Mode::Fast, inputs), options)});
  }
  return report;
}

}  // namespace

ValueTestResult value_test(const ValueTestRequest& request, const Host& host) {
  const auto& [reference, candidate, options] = request;
  require<UsageError>(candidate || !options.data.empty(), "give a second model, or --data");
  require<UsageError>(!candidate || options.expected.empty(), "give a second model or --expected, not both");
  require<UsageError>(candidate || !options.min_sqnr, "--min_sqnr needs a second model");
  validate(options);
  CompareOptions comparing = options.compare;
  comparing.host = host;
  for (const Score& score : all_scores()) {
    if (options.printed_scores.contains(fmt::format("print_{}", score.key))) comparing.scores.push_back(score);
  }
  const AnonymousDimScope scope;

  Model a = read_in_source_layout(reference.watched_by(host), options.import.notifying(host));
  Model b = candidate ? read_in_source_layout(candidate->watched_by(host), {.notify = host.notify}) : Model();
  MediaFormat media = requested_media(options.media, host).format;
  const auto adopt = [&](Model& model, const std::string& name) {
    media = in_context(name, [&] { return adopt_media(model, media); });
  };
  // What either model records is handed on to the other.
  adopt(a, reference.name);
  if (candidate) adopt(b, candidate->name), adopt(a, reference.name);
  const bool measures_sqnr = candidate && (options.min_sqnr || (is_quantized(b) && !is_quantized(a)));
  const bool decodes = candidate && is_decoder_and_its_step(a, b);
  if (candidate && !decodes) {
    widen_ports_alike(a.main(), b.main());
    if (measures_sqnr || !have_ports_alike(a.main(), b.main())) use_float_ports(a.main()), use_float_ports(b.main());
  }
  const std::vector<DataSet> data = read_data(a, candidate ? &b : nullptr, options, media, host);
  if (!candidate) return {{compare_with_data({reference.name, a}, data, comparing)}, comparing.scores};

  const NamedModel first{reference.name, a}, second{candidate->name, b};
  if (decodes || options.min_sqnr) {
    ComparisonReport report = (decodes ? compare_decoding : compare_quantized)(first, second, data, comparing);
    if (!measures_sqnr) report.quantization.reset();
    return {options.min_sqnr ? judged_by_sqnr(std::move(report), *options.min_sqnr) : std::move(report),
            comparing.scores};
  }
  ComparisonReport report = compare_and_probe(first, second, comparing, data);
  // Models that cannot be measured, as with outputs of other shapes, have their verdict already.
  if (measures_sqnr)
    try_input([&] { report.quantization = measure_quantization_error(first, second, data, comparing); });
  report.locate(comparing);
  if (!options.report.empty()) report.profile = profile_errors(a, b, report.comparison, report.divergence, comparing);
  return {std::move(report), comparing.scores};
}

void save_reproducer(const ComparisonReport& report, const std::string& folder, const Host& host) {
  for (const std::string& model : {folder + "/a.circle", folder + "/b.circle"}) {
    if (report.mismatch) in_context(model, [&] { host.before_write(model); });
  }
  if (const SampleResult* sample = report.comparison.first_mismatch())
    write_inputs(sample->inputs, folder + "/whole", host);
  if (!report.mismatch) return;
  const std::optional<Divergence>& divergence = report.divergence;
  const Mismatch& mismatch = divergence && divergence->reproducer ? *divergence->reproducer : *report.mismatch;
  write_inputs(mismatch.sample().inputs, folder, host);
  write_as_it_is(mismatch.models.a, folder + "/a.circle", host);
  write_as_it_is(mismatch.models.b, folder + "/b.circle", host);
}

}  // namespace circlet::driver
