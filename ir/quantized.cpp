#include "ir/quantized.h"

#include <cmath>

namespace circlet {

std::pair<double, double> limits_of(DType dtype) {
  const std::vector<double> ends = Tensor::of<double>({2}, {-INFINITY, INFINITY}).converted(dtype).to_doubles();
  return {ends[0], ends[1]};
}

Expr quantized(Expr x, const Type& like) {
  if (x.dtype() == like.dtype && same_quantization(x.type(), like)) return x;
  return x.builder().add_declared({Op::Quantize, {x.value()}}, {like.with(x.shape())})[0];
}

Expr dequantized(Expr x) { return apply(Op::Dequantize, x); }

}  // namespace circlet
