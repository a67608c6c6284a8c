#include "compare/matching/error_profile.h"

#include <algorithm>
#include <unordered_set>

namespace circlet {
namespace {

bool is_equal_match(const TensorMatch* match) { return match && match->mapping.kind == MatchKind::Equal; }

/// The tensors of A from which a path leads to an output without passing one that agrees.
std::unordered_set<const Value*> propagating_tensors(const MatchedTensors& matches, const Graph& graph) {
  std::unordered_set<const Value*> propagating;
  const auto reach = [&](const Value* value) {
    if (!is_equal_match(matches.of(value))) propagating.insert(value);
  };
  std::ranges::for_each(graph.outputs(), reach, &Output::value);
  for (std::vector<const Node*> nodes = graph.nodes(); !nodes.empty(); nodes.pop_back()) {
    const auto propagates = [&](const Value* result) { return propagating.contains(result); };
    if (std::ranges::any_of(nodes.back()->outputs, propagates)) std::ranges::for_each(nodes.back()->inputs, reach);
  }
  return propagating;
}

}  // namespace

ErrorProfile profile_errors(const Model& a, const Model& b, const Comparison& comparison,
                            const std::optional<Divergence>& divergence, const CompareOptions& options) {
  const auto first = std::ranges::find(comparison.samples, true, &SampleResult::has_both_results);
  if (first == comparison.samples.end()) return {};
  const SampleResult* mismatch = comparison.first_mismatch();
  const SampleResult& sample = mismatch && mismatch->has_both_results() ? *mismatch : *first;
  ModelPair models({"A", a}, {"B", b}, options);
  const MatchedTensors matches(models, sample.inputs, Mode::Fast, options.tolerance);
  const std::unordered_set<const Value*> propagating = propagating_tensors(matches, a.main());

  ErrorProfile profile{sample.name};
  bool has_diverged = !divergence;
  for (const Node* node : a.main().nodes()) {
    for (const Value* result : node->outputs) {
      has_diverged = has_diverged || result->name == divergence->a.tensor;
      const TensorMatch* match = matches.of(result);
      if (!match) continue;
      const bool counts =
          is_equal_match(match) || result->output_count > 0 || (has_diverged && propagating.contains(result));
      profile.points.push_back({profile.operators, result->name, op_name(*node), match->mapping.error, !counts});
    }
    ++profile.operators;
  }
  return profile;
}

}  // namespace circlet
