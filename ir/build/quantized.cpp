#include "ir/build/quantized.h"

namespace circlet {

Expr quantized(Expr x, const Type& like) {
  if (x.dtype() == like.dtype && same_quantization(x.type(), like)) return x;
  return x.builder().add_declared({Op::Quantize, {x.value()}}, {like.with(x.shape())})[0];
}

Expr dequantized(Expr x) { return apply(Op::Dequantize, x); }

bool holds_whole_numbers(const Type& type) { return type.quantization && *type.quantization == Quantization{{1}, {0}}; }

bool is_dequantize(const Node* node) {
  return node && node->op == Op::Dequantize && node->output()->type.dtype == DType::F32 &&
         node->inputs[0]->type.quantization;
}

Expr quantized_source(Expr real) {
  const Node* node = real.value()->producer;
  return is_dequantize(node) ? real.builder()(node->inputs[0]) : Expr();
}

}  // namespace circlet
