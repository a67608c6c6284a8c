#include "quantize/labels.h"

#include <algorithm>

namespace circlet::quantizer {

const Value* scores_behind(const Value& label) {
  const Node* node = label.producer;
  while (node && (node->op == Op::Cast || node->op == Op::Reshape || node->op == Op::Transpose))
    node = node->inputs[0]->producer;
  const bool picks = node && (node->op == Op::ArgMax || node->op == Op::ArgMin);
  return picks && node->inputs[0]->producer && node->inputs[0]->type.dtype == DType::F32 ? node->inputs[0] : nullptr;
}

std::vector<Output> with_scores_for_labels(const std::vector<Output>& outputs) {
  std::vector<Output> judged;
  for (const Output& output : outputs) {
    const Value* scores = scores_behind(*output.value);
    if (!scores) judged.push_back(output);
    if (scores && scores->output_count == 0) judged.push_back({scores->name, scores});
  }
  return judged;
}

}  // namespace circlet::quantizer
