#include "quantize/precision/remedies.h"

namespace circlet::quantizer {

Precisions widened(const Graph& graph, Precisions precisions, const std::set<const Node*>& pinned, bool with_layers) {
  for (const Node* node : graph.nodes()) {
    if (precisions.may_widen && bit_width(precisions.of(node)) == 8 && !pinned.contains(node) &&
        (with_layers || !stands_alone(*node)))
      precisions.set(*node, DType::I16);
  }
  narrow_movement(graph, precisions, pinned);
  return precisions;
}

Precisions with_fewest_floats(const Graph& graph, Precisions precisions, const std::set<const Node*>& pinned,
                              const Sensitivity& sensitivity, const Recipe& recipe) {
  std::vector<Rounding> parts;
  for (const Node* node : graph.nodes()) {
    if (precisions.of(node) != DType::F32 && !pinned.contains(node)) parts.push_back(Rounding::in({node}));
  }
  const std::vector<double> noises = parts.empty() ? std::vector<double>() : sensitivity(parts);
  for (size_t i = 0; i < parts.size(); ++i) {
    if (noises[i] > recipe.precision.tolerable_noise) precisions.set(*parts[i].operators[0], DType::F32);
  }
  return precisions;
}

}  // namespace circlet::quantizer
