#include "interpreter/compare/steps.h"

#include <algorithm>

namespace circlet {

double quantization_step(const Value& output) {
  if (output.type.quantization) return 1;
  const Node* node = output.producer;
  while (node && has(node->op, Trait::MovesData) && node->op != Op::Concatenation && node->op != Op::Pack) {
    node = node->inputs[node->op == Op::Split ? 1 : 0]->producer;
  }
  if (!node || node->op != Op::Dequantize || !node->inputs[0]->type.quantization) return 0;
  return std::ranges::max(node->inputs[0]->type.quantization->scales);
}

Tensor as_imported(const Tensor& stored, const Type& port) {
  const bool is_replaced = stored.dtype() == DType::BF16 || stored.dtype() == DType::F64;
  return is_replaced && port.dtype == DType::F32 ? stored.converted(DType::F32) : stored;
}

}  // namespace circlet
