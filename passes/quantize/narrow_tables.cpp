#include "passes/quantize/calibrated.h"
#include "passes/quantize/quantize.h"

namespace circlet {

bool narrow_tables(Model& model, PassContext& context) {
  QuantizationState& state = *context.quantization;
  if (!state.mixes_precisions()) return false;
  std::vector<const Node*> lookups = model.main().nodes();
  std::erase_if(lookups, [&](const Node* node) {
    return node->op != Op::Gather || !node->inputs[0]->constant || state.precisions.of(node) != DType::I16 ||
           node->inputs[0]->constant->size() < state.recipe.weights.min_elements ||
           state.pinned.contains(node->output()->name);
  });
  if (lookups.empty()) return false;
  const Calibrated calibrated(model, context);
  for (const Node* lookup : lookups) {
    quantizer::Precisions narrowed = state.precisions;
    narrowed.set(*lookup, narrowed.narrow);
    if (joint_noise({lookup}, {}, narrowed, calibrated.sensitivity(narrowed.narrow)) >
        state.recipe.tables.tolerable_noise)
      continue;
    for (quantizer::Candidate& each : state.candidates) each.precisions.set(*lookup, narrowed.narrow);
    state.precisions = std::move(narrowed);
  }
  return false;
}

}  // namespace circlet
