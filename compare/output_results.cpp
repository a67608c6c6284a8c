#include "compare/output_results.h"

#include <algorithm>
#include <map>

#include "compare/discontinuities/stability.h"
#include "compare/metrics/error_bound.h"

namespace circlet {
namespace {

/// Each sample of the noise costs a run in float64, so a further one is taken only while the verdict is a mismatch.
constexpr int noise_samples = 3;

/// The distance between neighbouring values of an output that is quantized (1), or comes from a DEQUANTIZE and was
/// only moved since (its scale). 0 for any other.
double code_scale(const Value& output) {
  if (output.type.quantization) return 1;
  const Node* node = output.producer;
  while (node && has(node->op, Trait::MovesData) && node->op != Op::Concatenation && node->op != Op::Pack) {
    node = node->inputs[node->op == Op::Split ? 1 : 0]->producer;
  }
  if (!node || node->op != Op::Dequantize || !node->inputs[0]->type.quantization) return 0;
  return std::ranges::max(node->inputs[0]->type.quantization->scales);
}

std::vector<OutputResult> all_different(size_t outputs, const std::string& why) {
  return {outputs, OutputResult{.verdict = Verdict::Different, .reason = why, .is_computed = false}};
}

std::vector<OutputResult> miscounted(size_t outputs, size_t others) {
  return all_different(outputs, fmt::format("one side has {} outputs and the other {}", outputs, others));
}

OutputResult judge_by_tolerance(const Tensor& expected, const Tensor& actual, const Tolerance& tolerance,
                                double scale) {
  if (expected.type() != actual.type()) {
    return {Verdict::Different, {}, fmt::format("it is {} instead of {}", actual.type(), expected.type())};
  }
  const Metrics metrics = measure(expected, actual);
  const bool is_quantized = scale > 0 && !is_float(expected.dtype());
  const auto [apart, allowed] =
      is_quantized ? ErrorBound::Worst{metrics.absolute, scale} : ErrorBound(expected, tolerance, scale).worst(actual);
  if (apart <= allowed) return {Verdict::Equal, metrics};
  if (scale > 0) return {Verdict::Different, metrics, fmt::format("apart by {:.3g} quantization steps", apart / scale)};
  return {Verdict::Different, metrics,
          is_float(expected.dtype()) ? fmt::format("apart by {:.2g} (tolerance {:.2g})", apart, allowed)
                                     : fmt::format("{:.0f} of {} elements differ", apart, expected.size())};
}

void take_scores(OutputResult& output_result, const Tensor& expected, const Tensor& actual,
                 const CompareOptions& options) {
  if (options.scores.empty() || expected.extents() != actual.extents() || expected.size() == 0) return;
  const std::vector<double> a = expected.to_doubles(), b = actual.to_doubles();
  for (const Score& score : options.scores) output_result.scores.push_back(score.of(a, b));
}

/// Masks and indices stay: a mask of 0.99999994 would be noise enough to excuse anything.
std::vector<Tensor> nudged(ModelPair& pair, std::vector<Tensor> inputs, InputGenerator* generator) {
  const std::vector<InputDomain>& domains = pair.input_domains(0);
  for (size_t i = 0; generator && i < inputs.size(); ++i) {
    if (domains[i].kind == InputDomain::Kind::Real && inputs[i].dtype() == DType::F32)
      inputs[i] = generator->nudge(inputs[i]);
  }
  return inputs;
}

std::map<size_t, Evidence> gather_evidence(ModelPair& pair, const SampleRun& run, const std::vector<size_t>& outputs,
                                           InputGenerator* generator, const CompareOptions& options) {
  const auto& [inputs, a32, b32] = run;
  const std::vector<Tensor> a64 = pair.run(Side::Reference, Mode::Reference64, inputs);
  const std::vector<Tensor> b64 = pair.run(Side::Candidate, Mode::Reference64, inputs);
  std::map<size_t, Evidence> evidence;
  std::map<size_t, ErrorBound> bounds;
  for (const size_t i : outputs) {
    const bool is_real = is_float(a32[i].dtype());
    const double scale = is_real ? code_scale(*pair.graph(Side::Reference).outputs()[i].value) : 0;
    const ErrorBound& bound = bounds.try_emplace(i, a32[i], options.tolerance, scale).first->second;
    const double allowed = bound.worst(b32[i]).allowed;
    const double rounding_a = bound.distance_at(allowed, a64[i], a32[i]);
    evidence[i] = {.tolerance = allowed,
                   .apart = bound.distance_at(allowed, a64[i], b64[i]),
                   // For integers the distance is a count, and any run may tip one tie the other way.
                   .rounding_a = is_real ? rounding_a : std::max(1.0, rounding_a),
                   .rounding_b = bound.distance_at(allowed, b64[i], b32[i]),
                   // Without nudges, only A's rounding tells how ill-conditioned it is.
                   .noise = is_real && !generator ? rounding_headroom * rounding_a : 0};
  }
  const auto nearby_inputs = [&] { return nudged(pair, run.inputs, generator); };
  const auto shows_mismatch = [](const auto& entry) { return is_mismatch(verdict_from(entry.second)); };
  for (int sample = 0; sample < noise_samples && std::ranges::any_of(evidence, shows_mismatch); ++sample) {
    const std::vector<Tensor> near = nearby_inputs();
    std::vector<Tensor> moved;
    if (std::ranges::equal(near, inputs, identical)) break;
    if (rejection([&] { moved = pair.run(Side::Reference, Mode::Reference64, near); })) continue;
    for (auto& [i, entry] : evidence) {
      entry.noise = std::max(entry.noise, bounds.at(i).distance_at(entry.tolerance, a64[i], moved[i]));
    }
  }
  std::vector<size_t> excused = outputs;
  std::erase_if(excused, [&](size_t i) { return is_mismatch(verdict_from(evidence[i])); });
  for (const auto& [i, count] : count_stable_differences(pair, run, excused, nearby_inputs, options)) {
    evidence[i].stable_differences = count;
  }
  return evidence;
}

/// Integer kernels round otherwise than real numbers do, and one step grows from layer to layer. That is no
/// instability, but neither is an output that has visibly moved equal.
Verdict visible_verdict(Verdict verdict, const Metrics& metrics, const ModelPair& pair) {
  constexpr double visible_peir = 0.01, least_cosine = 0.98;
  const auto computes_in_integers = [](const Node* node) {
    return node->is_quantized() && node->op != Op::Quantize && node->op != Op::Dequantize &&
           !has(node->op, Trait::MovesData);
  };
  if (verdict == Verdict::Unstable && metrics.cosine >= least_cosine &&
      std::ranges::any_of(pair.graph(Side::Candidate).nodes(), computes_in_integers))
    verdict = Verdict::Rounding;
  return verdict == Verdict::Rounding && metrics.peir > visible_peir ? Verdict::Approximate : verdict;
}

}  // namespace

std::vector<OutputResult> judge_pair(ModelPair& pair, const std::vector<Tensor>& inputs, const std::vector<Tensor>& a32,
                                     InputGenerator* generator, const CompareOptions& options) {
  if (const size_t count = pair.graph(Side::Candidate).outputs().size(); count != a32.size())
    return miscounted(a32.size(), count);
  std::vector<Tensor> b32;
  if (const auto why = rejection([&] { b32 = pair.run(Side::Candidate, Mode::Fast, inputs); }))
    return all_different(a32.size(), *why);

  const std::vector<Output> ours = pair.outputs(Side::Reference), theirs = pair.outputs(Side::Candidate);
  std::vector<OutputResult> output_results;
  std::vector<size_t> doubtful;
  for (size_t i = 0; i < a32.size(); ++i) {
    output_results.push_back(same_quantization(ours[i].value->type, theirs[i].value->type)
                                 ? judge_by_tolerance(a32[i], b32[i], options.tolerance, code_scale(*ours[i].value))
                                 : OutputResult{Verdict::Different, {}, "it is quantized differently"});
    take_scores(output_results[i], a32[i], b32[i], options);
    if (output_results[i].metrics && output_results[i].verdict != Verdict::Equal) doubtful.push_back(i);
  }
  if (doubtful.empty()) return output_results;
  for (const auto& [output, evidence] : gather_evidence(pair, {inputs, a32, b32}, doubtful, generator, options)) {
    output_results[output].verdict = visible_verdict(verdict_from(evidence), *output_results[output].metrics, pair);
    output_results[output].reason = to_string(evidence);
  }
  return output_results;
}

std::vector<OutputResult> judge_stored(const Graph& graph, const std::vector<Tensor>& stored,
                                       const std::vector<Tensor>& actual, const CompareOptions& options) {
  if (stored.size() != actual.size()) return miscounted(actual.size(), stored.size());
  std::vector<OutputResult> output_results;
  for (size_t i = 0; i < actual.size(); ++i) {
    const double scale = code_scale(*graph.outputs()[i].value);
    output_results.push_back(judge_by_tolerance(stored[i], actual[i], options.tolerance, scale));
    take_scores(output_results[i], stored[i], actual[i], options);
  }
  return output_results;
}

}  // namespace circlet
