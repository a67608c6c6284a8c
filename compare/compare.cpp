#include "compare/compare.h"

#include <algorithm>
#include <utility>

#include "compare/discontinuities/boundary_search.h"
#include "compare/output_results.h"

namespace circlet {
namespace {

Comparison run_samples(const Graph& graph, int64_t count, const CompareOptions& options,
                       const std::function<SampleResult(int64_t)>& attempt) {
  Comparison comparison;
  for (const Output& output : graph.outputs()) comparison.outputs.push_back(output.name);
  Progress progress(options.host, "comparing", count);
  bool has_sample = false, has_mismatch = false;
  for (int64_t index = 0; index < count && (!has_mismatch || !options.scores.empty()); ++index, progress.advance()) {
    SampleResult& sample = comparison.samples.emplace_back(attempt(index));
    const bool is_first_sample = sample.has_both_results() && !std::exchange(has_sample, true);
    const bool is_first_mismatch = sample.shows_mismatch() && !std::exchange(has_mismatch, true);
    if (!is_first_sample && !is_first_mismatch) sample.inputs.clear();
  }
  return comparison;
}

/// Tries each binding of the dynamic dimensions in turn. Runs start at the first two alternately.
SampleResult try_generated(ModelPair& pair, int64_t run, const CompareOptions& options) {
  InputGenerator generator(options.seed, run);
  SampleResult sample{fmt::format("run {} ({})", run + 1, generator.kind())};
  for (size_t attempt = 0; attempt < ModelPair::binding_choices; ++attempt) {
    sample.binding = (run % 2 + attempt) % ModelPair::binding_choices;
    sample.inputs = pair.draw_inputs(generator, sample.binding);
    std::vector<Tensor> expected;
    if (const auto why = rejection([&] { expected = pair.run(Side::Reference, Mode::Fast, sample.inputs); })) {
      if (attempt == 0) sample.why_skipped = *why;
      continue;
    }
    sample.why_skipped = std::ranges::all_of(expected, is_finite) ? "" : "the first model's output is not finite";
    if (sample.why_skipped.empty())
      sample.output_results = judge_pair(pair, sample.inputs, expected, &generator, options);
    break;
  }
  return sample;
}

SampleResult try_stored(ModelPair& pair, const DataSet& data, const CompareOptions& options) {
  InputGenerator generator(options.seed, 0);
  const std::vector<Tensor> inputs = as_imported(data.inputs, pair.inputs(Side::Reference));
  const std::vector<Tensor> expected =
      in_context(data.name, [&] { return pair.run(Side::Reference, Mode::Fast, inputs); });
  return {data.name, inputs, judge_pair(pair, inputs, expected, &generator, options)};
}

}  // namespace

Comparison compare_models(const NamedModel& a, const NamedModel& b, const CompareOptions& options,
                          const std::vector<DataSet>& data) {
  ModelPair pair(a, b, options);
  return compare_models(pair, options, data);
}

Comparison compare_models(ModelPair& pair, const CompareOptions& options, const std::vector<DataSet>& data) {
  const Graph& graph = pair.graph(Side::Reference);
  if (!data.empty()) {
    return run_samples(graph, std::ssize(data), options, [&](int64_t i) { return try_stored(pair, data[i], options); });
  }
  Comparison comparison =
      run_samples(graph, options.runs, options, [&](int64_t run) { return try_generated(pair, run, options); });
  const auto accepted = std::ranges::find(comparison.samples, true, &SampleResult::has_both_results);
  if (comparison.first_mismatch() || accepted == comparison.samples.end()) return comparison;
  if (auto sample = search_boundaries(pair, accepted->binding, options))
    comparison.samples.push_back(std::move(*sample));
  return comparison;
}

Comparison compare_with_data(const NamedModel& model, const std::vector<DataSet>& data, const CompareOptions& options) {
  ModelRunner runner(model, options);
  const Graph& graph = model.model.main();
  std::vector<const Value*> outputs;
  for (const Output& output : graph.outputs()) outputs.push_back(output.value);
  return run_samples(graph, std::ssize(data), options, [&](int64_t index) {
    const DataSet& set = data[index];
    const std::vector<Tensor> actual =
        in_context(set.name, [&] { return runner.run(Mode::Fast, as_imported(set.inputs, graph.inputs())); });
    require(!set.outputs.empty(), "{}: it holds no outputs to compare with", set.name);
    return SampleResult{set.name, set.inputs, judge_stored(graph, as_imported(set.outputs, outputs), actual, options)};
  });
}

}  // namespace circlet
