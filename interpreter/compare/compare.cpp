#include "interpreter/compare/compare.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "interpreter/compare/findings.h"
#include "ir/progress.h"

namespace circlet {
namespace {

static_assert(CompareOptions{}.runs == Sampler::kinds);

/// Stored data as a model takes or gives it: bfloat16 and float64 become float32 in a model that is imported.
std::vector<Tensor> as_imported(std::vector<Tensor> stored, const std::vector<const Value*>& ports) {
  for (size_t i = 0; i < std::min(stored.size(), ports.size()); ++i) {
    const bool is_replaced = stored[i].dtype() == DType::BF16 || stored[i].dtype() == DType::F64;
    if (is_replaced && ports[i]->type.dtype == DType::F32) stored[i] = stored[i].converted(DType::F32);
  }
  return stored;
}

Comparison run_trials(const Graph& graph, int64_t count, const CompareOptions& options,
                      const std::function<Trial(int64_t)>& attempt) {
  Comparison comparison;
  for (const Output& output : graph.outputs()) comparison.outputs.push_back(output.name);
  const Progress progress("comparing", count);
  bool has_sample = false, has_fault = false;
  for (int64_t index = 0; index < count && (!has_fault || !options.scores.empty()); ++index, progress.advance()) {
    Trial& trial = comparison.trials.emplace_back(attempt(index));
    const bool is_first_sample = trial.has_both_results() && !std::exchange(has_sample, true);
    const bool is_first_fault = trial.shows_fault() && !std::exchange(has_fault, true);
    if (!is_first_sample && !is_first_fault) trial.inputs.clear();
  }
  return comparison;
}

/// The choices of sizes are tried in turn. Runs start at the first two alternately.
Trial try_generated(ModelPair& pair, int64_t run, const CompareOptions& options) {
  const Graph& graph = pair.graph(Party::A);
  Sampler sampler(options.seed, run);
  Trial trial{fmt::format("run {} ({})", run + 1, sampler.kind())};
  for (size_t attempt = 0; attempt < ModelPair::size_choices; ++attempt) {
    const Sizes sizes = pair.sizes((run % 2 + attempt) % ModelPair::size_choices);
    const std::vector<Role> roles = input_roles(graph, sizes);
    trial.inputs.clear();
    for (size_t i = 0; i < roles.size(); ++i) {
      const Type& type = graph.inputs()[i]->type;
      trial.inputs.push_back(sampler.draw(type.dtype, sizes(type.shape), roles[i]));
    }
    std::vector<Tensor> expected;
    if (const auto why = rejection([&] { expected = pair.run(Party::A, Mode::Fast, trial.inputs); })) {
      if (attempt == 0) trial.why_skipped = *why;
      continue;
    }
    trial.why_skipped = std::ranges::all_of(expected, is_finite) ? "" : "the first model's output is not finite";
    if (trial.why_skipped.empty()) trial.findings = judge_pair(pair, trial.inputs, expected, sampler, options);
    break;
  }
  return trial;
}

Trial try_stored(ModelPair& pair, const DataSet& data, const CompareOptions& options) {
  Sampler sampler(options.seed, 0);
  const std::vector<Tensor> inputs = as_imported(data.inputs, pair.inputs(Party::A));
  const std::vector<Tensor> expected = in_context(data.name, [&] { return pair.run(Party::A, Mode::Fast, inputs); });
  return {data.name, inputs, judge_pair(pair, inputs, expected, sampler, options)};
}

}  // namespace

int all_cores() { return static_cast<int>(std::max(1U, std::thread::hardware_concurrency())); }

Comparison compare_models(const NamedModel& a, const NamedModel& b, const CompareOptions& options,
                          const std::vector<DataSet>& data) {
  ModelPair pair(a, b, options.threads);
  return compare_models(pair, options, data);
}

Comparison compare_models(ModelPair& pair, const CompareOptions& options, const std::vector<DataSet>& data) {
  return run_trials(pair.graph(Party::A), data.empty() ? options.runs : std::ssize(data), options, [&](int64_t index) {
    return data.empty() ? try_generated(pair, index, options) : try_stored(pair, data[index], options);
  });
}

Comparison compare_with_data(const NamedModel& model, const std::vector<DataSet>& data, const CompareOptions& options) {
  ModelRunner runner(model, options.threads);
  const Graph& graph = model.model.main();
  std::vector<const Value*> outputs;
  for (const Output& output : graph.outputs()) outputs.push_back(output.value);
  return run_trials(graph, std::ssize(data), options, [&](int64_t index) {
    const DataSet& set = data[index];
    const std::vector<Tensor> actual =
        in_context(set.name, [&] { return runner.run(Mode::Fast, as_imported(set.inputs, graph.inputs())); });
    require(!set.outputs.empty(), "{}: it holds no outputs to compare with", set.name);
    return Trial{set.name, set.inputs, judge_stored(graph, as_imported(set.outputs, outputs), actual, options)};
  });
}

}  // namespace circlet
