#include "interpreter/compare/compare.h"

#include <algorithm>
#include <map>
#include <thread>
#include <utility>

#include "interpreter/compare/ports.h"
#include "interpreter/compare/samples.h"
#include "interpreter/compare/steps.h"
#include "interpreter/interpreter.h"
#include "ir/progress.h"

namespace circlet {
namespace {

using Tensors = std::vector<Tensor>;

static_assert(CompareOptions{}.runs == Sampler::kinds);

/// Choices for the unknown sizes, by axis. A model may silently need equal sizes, one sample, or an image that
/// survives its strides, so they are tried in turn. Runs start at the first two alternately.
const std::vector<Ints> size_choices{{2, 5, 7, 6}, {1, 8}, {4}, {1, 32}, {1, 64}, {1}};

/// Each sample of the noise costs a run in float64, so a further one is taken only while B stands accused.
constexpr int noise_samples = 3;

/// Runs a model in either precision, and sets each up only when it is first needed.
class ModelRunner {
 public:
  ModelRunner(NamedModel subject, int threads) : subject_(std::move(subject)), threads_(threads) { in(Mode::Fast); }

  const Graph& graph() const { return subject_.model.main(); }
  Tensors run(Mode mode, const Tensors& inputs) {
    Interpreter& interpreter = in(mode);
    return in_context(subject_.name, [&] { return interpreter.run(inputs); });
  }

 private:
  Interpreter& in(Mode mode) {
    return in_context(subject_.name, [&]() -> Interpreter& {
      return interpreters_.try_emplace(mode, subject_.model, RunOptions{mode, threads_}).first->second;
    });
  }

  NamedModel subject_;
  int threads_;
  std::map<Mode, Interpreter> interpreters_;
};

/// Runs `work`. Returns why the input was rejected, if it was: what is merely beyond the interpreter still throws.
template <class Work>
std::optional<std::string> rejection(const Work& work) {
  try {
    work();
    return std::nullopt;
  } catch (const Unsupported&) {
    throw;
  } catch (const Error& error) {
    return error.what();
  }
}

std::vector<Finding> all_different(size_t outputs, const std::string& why) {
  return {outputs, Finding{.verdict = Verdict::Different, .reason = why, .is_computed = false}};
}

std::vector<Finding> miscounted(size_t outputs, size_t others) {
  return all_different(outputs, fmt::format("one side has {} outputs and the other {}", outputs, others));
}

Finding judge_by_tolerance(const Tensor& expected, const Tensor& actual, const Tolerance& tolerance, double step) {
  if (expected.type() != actual.type()) {
    return {Verdict::Different, {}, fmt::format("it is {} instead of {}", actual.type(), expected.type())};
  }
  const Metrics metrics = measure(expected, actual);
  if (step > 0) {
    if (metrics.absolute <= step + tolerance.around(expected)) return {Verdict::Equal, metrics};
    return {Verdict::Different, metrics, fmt::format("apart by {:.3g} quantization steps", metrics.absolute / step)};
  }
  const double apart = distance(expected, actual), allowed = tolerance.around(expected);
  if (apart <= allowed) return {Verdict::Equal, metrics};
  return {Verdict::Different, metrics,
          is_float(expected.dtype()) ? fmt::format("apart by {:.2g} (tolerance {:.2g})", apart, allowed)
                                     : fmt::format("{:.0f} of {} elements differ", apart, expected.size())};
}

void take_scores(Finding& finding, const Tensor& expected, const Tensor& actual, const CompareOptions& options) {
  if (options.scores.empty() || expected.extents() != actual.extents() || expected.size() == 0) return;
  const std::vector<double> a = expected.to_doubles(), b = actual.to_doubles();
  for (const Score& score : options.scores) finding.scores.push_back(score.of(a, b));
}

/// Where the values decide a shape, another precision may give another one.
double distance_of_any(const Tensor& a, const Tensor& b) {
  return a.extents() == b.extents() ? distance(a, b) : INFINITY;
}

std::vector<Shape> shapes_of(const std::vector<const Value*>& values) {
  std::vector<Shape> shapes;
  for (const Value* value : values) shapes.push_back(value->type.shape);
  return shapes;
}

Tensors inputs_for(const Graph& graph, const DataSet& data) {
  Tensors inputs = data.inputs;
  for (size_t i = 0; i < std::min(inputs.size(), graph.inputs().size()); ++i) {
    inputs[i] = as_imported(inputs[i], graph.inputs()[i]->type);
  }
  return inputs;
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

class ModelPair {
 public:
  ModelPair(const NamedModel& a, const NamedModel& b, const CompareOptions& options)
      : options_(options),
        a_(a, options.threads),
        b_(b, options.threads),
        input_order_(match_inputs(a_.graph(), b_.graph())) {}

  Trial try_generated(int64_t run) {
    Sampler sampler(options_.seed, run);
    Trial trial{fmt::format("run {} ({})", run + 1, sampler.kind())};
    for (size_t attempt = 0; attempt < size_choices.size(); ++attempt) {
      const Sizes sizes = choose_sizes((run % 2 + attempt) % size_choices.size());
      const std::vector<Role> roles = input_roles(a_.graph(), sizes);
      trial.inputs.clear();
      for (size_t i = 0; i < roles.size(); ++i) {
        const Type& type = a_.graph().inputs()[i]->type;
        trial.inputs.push_back(sampler.draw(type.dtype, sizes(type.shape), roles[i]));
      }
      Tensors expected;
      if (const auto why = rejection([&] { expected = a_.run(Mode::Fast, trial.inputs); })) {
        if (attempt == 0) trial.why_skipped = *why;
        continue;
      }
      trial.why_skipped = std::ranges::all_of(expected, is_finite) ? "" : "the first model's output is not finite";
      if (trial.why_skipped.empty()) trial.findings = judge(trial.inputs, expected, sampler);
      break;
    }
    return trial;
  }

  Trial try_stored(const DataSet& data) {
    Sampler sampler(options_.seed, 0);
    const Tensors inputs = inputs_for(a_.graph(), data);
    const Tensors expected = in_context(data.name, [&] { return a_.run(Mode::Fast, inputs); });
    return {data.name, inputs, judge(inputs, expected, sampler)};
  }

 private:
  Sizes choose_sizes(size_t choice) const {
    return {shapes_of(a_.graph().inputs()), shapes_of(pick(b_.graph().inputs(), input_order_)), size_choices[choice]};
  }

  double step_of(size_t output) const { return quantization_step(*a_.graph().outputs()[output].value); }

  /// Takes and gives tensors in A's order.
  Tensors run_b(Mode mode, const Tensors& inputs) {
    return pick(b_.run(mode, pick(inputs, inverse(input_order_))), match_outputs(a_.graph(), b_.graph()));
  }

  std::vector<Finding> judge(const Tensors& inputs, const Tensors& a32, Sampler& sampler) {
    const std::vector<Output>& ours = a_.graph().outputs();
    const std::vector<Output>& theirs = b_.graph().outputs();
    if (ours.size() != theirs.size()) return miscounted(ours.size(), theirs.size());
    Tensors b32;
    if (const auto why = rejection([&] { b32 = run_b(Mode::Fast, inputs); })) return all_different(ours.size(), *why);

    const Ints order = match_outputs(a_.graph(), b_.graph());
    std::vector<Finding> findings;
    std::vector<size_t> doubtful;
    for (size_t i = 0; i < a32.size(); ++i) {
      findings.push_back(same_quantization(ours[i].value->type, theirs[order[i]].value->type)
                             ? judge_by_tolerance(a32[i], b32[i], options_.tolerance, step_of(i))
                             : Finding{Verdict::Different, {}, "it is quantized differently"});
      take_scores(findings[i], a32[i], b32[i], options_);
      if (findings[i].metrics && findings[i].verdict != Verdict::Equal) doubtful.push_back(i);
    }
    if (doubtful.empty()) return findings;
    for (const auto& [output, evidence] : gather_evidence(inputs, a32, b32, doubtful, sampler)) {
      findings[output].verdict = settle(evidence);
      findings[output].reason = to_string(evidence);
    }
    return findings;
  }

  std::map<size_t, Evidence> gather_evidence(const Tensors& inputs, const Tensors& a32, const Tensors& b32,
                                             const std::vector<size_t>& outputs, Sampler& sampler) {
    const Tensors a64 = a_.run(Mode::Reference64, inputs), b64 = run_b(Mode::Reference64, inputs);
    std::map<size_t, Evidence> evidence;
    for (const size_t i : outputs) {
      // For integers the distance is a count, and any run may tip one tie the other way.
      const double least_rounding = is_float(a32[i].dtype()) ? 0 : 1;
      evidence[i] = {.tolerance = options_.tolerance.around(a32[i]) + (is_float(a32[i].dtype()) ? step_of(i) : 0),
                     .apart = distance_of_any(a64[i], b64[i]),
                     .rounding_a = std::max(least_rounding, distance_of_any(a64[i], a32[i])),
                     .rounding_b = distance_of_any(b64[i], b32[i])};
    }
    const auto accuses = [](const auto& entry) { return is_fault(settle(entry.second)); };
    for (int sample = 0; sample < noise_samples && std::ranges::any_of(evidence, accuses); ++sample) {
      const Tensors near = nudged(inputs, sampler);
      Tensors moved;
      if (std::ranges::equal(near, inputs, identical)) break;
      if (rejection([&] { moved = a_.run(Mode::Reference64, near); })) continue;
      for (auto& [i, entry] : evidence) entry.noise = std::max(entry.noise, distance_of_any(a64[i], moved[i]));
    }
    return evidence;
  }

  /// Masks and indices stay: a mask of 0.99999994 would be noise enough to excuse anything.
  Tensors nudged(Tensors inputs, Sampler& sampler) const {
    const std::vector<Role> roles = input_roles(a_.graph(), choose_sizes(0));
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (roles[i].kind == Role::Kind::Real && inputs[i].dtype() == DType::F32) inputs[i] = sampler.nudge(inputs[i]);
    }
    return inputs;
  }

  CompareOptions options_;
  ModelRunner a_, b_;
  Ints input_order_;
};

}  // namespace

int all_cores() { return static_cast<int>(std::max(1U, std::thread::hardware_concurrency())); }

Comparison compare_models(const NamedModel& a, const NamedModel& b, const CompareOptions& options,
                          const std::vector<DataSet>& data) {
  ModelPair pair(a, b, options);
  if (data.empty())
    return run_trials(a.model.main(), options.runs, options, [&](int64_t run) { return pair.try_generated(run); });
  return run_trials(a.model.main(), std::ssize(data), options,
                    [&](int64_t index) { return pair.try_stored(data[index]); });
}

Comparison compare_with_data(const NamedModel& model, const std::vector<DataSet>& data, const CompareOptions& options) {
  ModelRunner runner(model, options.threads);
  return run_trials(runner.graph(), std::ssize(data), options, [&](int64_t index) {
    const DataSet& set = data[index];
    const Tensors actual =
        in_context(set.name, [&] { return runner.run(Mode::Fast, inputs_for(runner.graph(), set)); });
    require(!set.outputs.empty(), "{}: it holds no outputs to compare with", set.name);
    if (set.outputs.size() != actual.size())
      return Trial{set.name, set.inputs, miscounted(actual.size(), set.outputs.size())};
    Trial trial{set.name, set.inputs};
    for (size_t i = 0; i < actual.size(); ++i) {
      const Value& output = *runner.graph().outputs()[i].value;
      const Tensor expected = as_imported(set.outputs[i], output.type);
      trial.findings.push_back(judge_by_tolerance(expected, actual[i], options.tolerance, quantization_step(output)));
      take_scores(trial.findings[i], expected, actual[i], options);
    }
    return trial;
  });
}

}  // namespace circlet
