#pragma once

#include "passes/engine/pass.h"
#include "passes/quantize/state.h"
#include "quantize/precision/choice.h"

namespace circlet {

/// The ranges of a float model as it stands, and what follows from them. Both arguments must outlive it.
struct Calibrated {
  Calibrated(Model& model, const PassContext& context) : model(model), context(context) {}

  quantizer::Sensitivity sensitivity(DType dtype) const;
  std::set<const Node*> pinned() const;

  Model& model;
  const PassContext& context;
  const QuantizationState& state = *context.quantization;
  quantizer::ScaleGroups groups = quantizer::annotate(model);
  quantizer::Ranges ranges{model, groups, state.statistics, context.target(), state.recipe};
  /// From the first measurement on, which packs the weights.
  mutable std::optional<quantizer::NoiseMeter> meter = {};
};

/// Observes the tensors that are new, in each graph that has samples.
void update_statistics(const Model& model, PassContext& context, quantizer::Wanted wanted = {});
/// Gives a precision to the operators that are new.
void update_precisions(const Model& model, PassContext& context);
/// Finds the candidates, and takes one.
void search_precisions(Model& model, PassContext& context);

}  // namespace circlet
