#include "ir/build/quantized.h"

#include <cmath>

namespace circlet {

Expr quantized(Expr x, const Type& like) {
  if (x.dtype() == like.dtype && same_quantization(x.type(), like)) return x;
  return x.builder().add_declared({Op::Quantize, {x.value()}}, {like.with(x.shape())})[0];
}

Expr dequantized(Expr x) { return apply(Op::Dequantize, x); }

}  // namespace circlet
