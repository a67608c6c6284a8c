#include "passes/quantize/calibrated.h"

#include <algorithm>

#include "passes/norms/norms.h"
#include "quantize/labels.h"
#include "quantize/precision/whole_numbers.h"

namespace circlet {

quantizer::Sensitivity Calibrated::sensitivity(DType dtype) const {
  return [this, dtype](const std::vector<quantizer::Rounding>& parts) {
    const NormPlan norms(context);
    // The squares inside a norm of primitives have twice the digits of its input, so 8 bits lose all of it.
    // Most probabilities inside an attention lie below their first code.
    const auto is_ruined = [&](const Node* node) {
      const bool has_squares = node->op == Op::Norm && is_lowered_to_primitives(*node, model.main(), norms);
      return dtype != DType::I16 && (has_squares || node->op == Op::Attention);
    };
    const std::vector<Output> outputs = model.main().outputs();
    model.main().set_outputs(quantizer::with_scores_for_labels(outputs));
    if (!meter) meter.emplace(model, ranges, state.samples.held_out, state.recipe, context.host());
    std::vector<double> noises = meter->noises_of(parts, dtype);
    model.main().set_outputs(outputs);
    for (size_t i = 0; i < parts.size(); ++i) noises[i] += std::ranges::any_of(parts[i].operators, is_ruined) ? 1 : 0;
    return noises;
  };
}

std::set<const Node*> Calibrated::pinned() const {
  std::set<const Node*> nodes;
  for (const Node* node : model.main().nodes()) {
    if (node->is_pure() && state.pinned.contains(node->output()->name)) nodes.insert(node);
  }
  return nodes;
}

void update_statistics(const Model& model, PassContext& context, quantizer::Wanted wanted) {
  QuantizationState& state = *context.quantization;
  if (!state.samples.calibration) return;
  wanted.ignored = state.unobserved;
  for (const int64_t graph : state.samples.graphs) {
    wanted.graph = graph;
    state.statistics =
        observe(model, state.samples.calibration, state.recipe, wanted, std::move(state.statistics), context.host());
  }
}

void update_precisions(const Model& model, PassContext& context) {
  QuantizationState& state = *context.quantization;
  for (const int64_t graph : state.samples.graphs) {
    inherit_precisions(model.graphs[graph], state.precisions);
    protect_whole_numbers(model.graphs[graph], state.statistics, context.target(), state.precisions);
  }
  for (auto& [name, precision] : state.precisions.operators) {
    if (state.positional.contains(name)) precision = {DType::F32};
  }
}

}  // namespace circlet
