// Products of matrices.
#include <cmath>

#include "frontend/onnx/lowering.h"

namespace circlet::from_onnx {
namespace {

/// As in NumPy, a vector is a row on the left and a column on the right, and the result loses that axis.
Expr numpy_matmul(Expr a, Expr b, bool transpose_a = false, bool transpose_b = false) {
  const Expr lhs = a.rank() == 1 ? unsqueeze(a, {0}) : a, rhs = b.rank() == 1 ? unsqueeze(b, {1}) : b;
  Ints added;
  if (a.rank() == 1) added.push_back(-2);
  if (b.rank() == 1) added.push_back(-1);
  return squeeze(matmul(lhs, rhs, transpose_a, transpose_b), added);
}

Expr scaled(Expr x, float factor) {
  require<Unsupported>(is_float(x.dtype()) || factor == std::floor(factor), "integers cannot be scaled by {}", factor);
  return factor == 1 ? x : x * factor;
}

Expr lower_gemm(Call& call) {
  const Expr a = call.input(0), b = call.input(1), c = call.optional_input(2);
  const bool transpose_a = call.flag("transA"), transpose_b = call.flag("transB");
  const float alpha = call.number("alpha", 1), beta = call.number("beta", 1);
  require(b.rank() == 2, "B must be a matrix, but is {}", b.shape());
  const Expr y = scaled(numpy_matmul(a, b, transpose_a && a.rank() > 1, transpose_b), alpha);
  if (!c || beta == 0) return y;
  require(may_equal(broadcast(y.shape(), c.shape()), y.shape()), "C {} widens the product {}", c.shape(), y.shape());
  return y + scaled(c, beta);
}

}  // namespace

Lowerings matrix_lowerings() {
  static constexpr Lowering table[] = {
      {"Gemm", lower_gemm},
      {"MatMul", [](Call& call) { return numpy_matmul(call.input(0), call.input(1)); }},
  };
  return table;
}

}  // namespace circlet::from_onnx
