#pragma once

// The third step: the type, scale and zero point of every tensor, and the codes of the weights.

#include "quantize/annotate.h"
#include "quantize/observe.h"
#include "quantize/plan.h"
#include "quantize/precision/precisions.h"

namespace circlet::quantizer {

/// The layers whose weights get so few bits that `solve` can use the moments of their inputs.
std::vector<const Node*> layers_of_few_bits(const Graph& graph, const Precisions& precisions, const Target& target);

/// Plans each operator that has a precision and a kernel. Weights whose layer has no moments are rounded to nearest.
Plan solve(const Model& model, const ScaleGroups& groups, const Statistics& statistics, const Precisions& precisions,
           const Target& target, const Recipe& recipe);

}  // namespace circlet::quantizer
