#include "driver/value_test.h"

#include "backend/format.h"
#include "backend/write.h"
#include "data/data_sets.h"
#include "frontend/read.h"
#include "ir/metadata/channels_last.h"
#include "passes/pipelines.h"

namespace circlet::driver {
namespace {

Model read_in_source_layout(const ModelSource& source, const ImportOptions& import) {
  Model model = read_model(source, import);
  in_context(source.name, [&] { restore_source_layout(model); });
  return model;
}

/// With no option, the passes only lower what no file can hold.
void write_as_it_is(const Model& source, const std::string& path, const Host& host) {
  Model model = source.clone();
  optimize(model, {});
  set_file_format(model, Format::Circle);
  write_circle(model, path, host);
}

}  // namespace

ValueTestResult value_test(const ValueTestRequest& request, const Host& host) {
  const auto& [reference, candidate, options] = request;
  require<UsageError>(candidate || !options.data.empty(), "give a second model, or --data");
  require<UsageError>(!candidate || options.expected.empty(), "give a second model or --expected, not both");
  validate(options);
  CompareOptions comparing = options.compare;
  comparing.host = host;
  for (const Score& score : all_scores()) {
    if (options.printed_scores.contains(fmt::format("print_{}", score.key))) comparing.scores.push_back(score);
  }
  const AnonymousDimScope scope;

  Model a = read_in_source_layout(reference.watched_by(host), options.import.notifying(host));
  Model b = candidate ? read_in_source_layout(candidate->watched_by(host), {.notify = host.notify}) : Model();
  if (candidate) widen_ports_alike(a.main(), b.main());
  std::vector<DataSet> data;
  if (!options.data.empty()) data = read_data_sets(a.main(), options.data, !candidate, options.expected, host);
  if (!candidate) return {{compare_with_data({reference.name, a}, data, comparing)}, comparing.scores};

  ComparisonReport report = compare_and_probe({reference.name, a}, {candidate->name, b}, comparing, data);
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
