#include "quantize/weights/readers.h"

namespace circlet::quantizer {

bool SharedWeights::Reader::is_lookup() const {
  return node->op == Op::Gather && operand == 0 && node->attributes[attr::axis] == 0 &&
         node->inputs[0]->type.shape.rank() == 2;
}

std::vector<SharedWeights> shared_weights(const std::vector<const Graph*>& graphs, int64_t min_elements) {
  std::vector<SharedWeights> all;
  std::map<std::string, size_t> positions;
  for (const Graph* graph : graphs) {
    for (const Node* node : graph->nodes()) {
      for (size_t i = 0; node->is_pure() && i < node->inputs.size(); ++i) {
        const Value* value = node->inputs[i];
        if (!value || !value->constant || value->type.dtype != DType::F32 || !value->is_modeled() ||
            value->constant->size() < min_elements)
          continue;
        const auto [entry, is_new] = positions.try_emplace(value->constant->identity(), all.size());
        if (is_new) all.push_back({*value->constant, value->name});
        all[entry->second].readers.push_back({graph, node, i});
      }
    }
  }
  return all;
}

}  // namespace circlet::quantizer
