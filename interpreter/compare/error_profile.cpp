#include "interpreter/compare/error_profile.h"

#include <algorithm>
#include <unordered_set>

namespace circlet {
namespace {

bool is_equal_twin(const Twin* twin) { return twin && twin->reading.likeness == Likeness::Equal; }

/// The tensors of A from which a path leads to an output without passing one that agrees.
std::unordered_set<const Value*> unmended_tensors(const Twins& twins, const Graph& graph) {
  std::unordered_set<const Value*> unmended;
  const auto reach = [&](const Value* value) {
    if (!is_equal_twin(twins.of(value))) unmended.insert(value);
  };
  std::ranges::for_each(graph.outputs(), reach, &Output::value);
  for (std::vector<const Node*> nodes = graph.nodes(); !nodes.empty(); nodes.pop_back()) {
    const auto is_unmended = [&](const Value* result) { return unmended.contains(result); };
    if (std::ranges::any_of(nodes.back()->outputs, is_unmended)) std::ranges::for_each(nodes.back()->inputs, reach);
  }
  return unmended;
}

}  // namespace

ErrorProfile profile_errors(const Model& a, const Model& b, const Comparison& comparison,
                            const std::optional<Parting>& parting, const CompareOptions& options) {
  const auto first = std::ranges::find(comparison.trials, true, &Trial::has_both_results);
  if (first == comparison.trials.end()) return {};
  const Trial* fault = comparison.first_fault();
  const Trial& trial = fault && fault->has_both_results() ? *fault : *first;
  ModelPair models({"A", a}, {"B", b}, options.threads);
  const Twins twins(models, trial.inputs, Mode::Fast, options.tolerance);
  const std::unordered_set<const Value*> unmended = unmended_tensors(twins, a.main());

  ErrorProfile profile{trial.name};
  bool has_parted = !parting;
  for (const Node* node : a.main().nodes()) {
    for (const Value* result : node->outputs) {
      has_parted = has_parted || result->name == parting->a.tensor;
      const Twin* twin = twins.of(result);
      if (!twin) continue;
      const bool counts = is_equal_twin(twin) || result->output_count > 0 || (has_parted && unmended.contains(result));
      profile.samples.push_back({profile.operators, result->name, op_name(*node), twin->reading.error, !counts});
    }
    ++profile.operators;
  }
  return profile;
}

}  // namespace circlet
