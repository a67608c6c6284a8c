// Products of matrices.
#include <cmath>

#include "frontend/onnx/builders/dims.h"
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

Expr lower_fused_matmul(Call& call) {
  const auto operand = [&](size_t index, std::string_view rows_come_first) {
    const Expr x = call.input(index);
    return call.flag(rows_come_first) ? transpose(x, move_axis(0, -2, x.rank())) : x;
  };
  const Expr a = operand(0, "transBatchA"), b = operand(1, "transBatchB");
  const bool transpose_a = call.flag("transA") && a.rank() > 1, transpose_b = call.flag("transB") && b.rank() > 1;
  return scaled(numpy_matmul(a, b, transpose_a, transpose_b), call.number("alpha", 1));
}

Expr lower_grouped_matmul(Call& call) {
  const Expr x = call.input(0), groups = call.input(2), bias = call.optional_input(3);
  require(x.rank() == 2 && groups.rank() == 2, "its input and indices must be matrices");
  const Expr weights = gather(call.input(1), groups, 0);
  const Expr y = squeeze(matmul(unsqueeze(x, {1, 2}), weights, false, call.flag("transB")), {2});
  return bias ? y + gather(bias, groups, 0) : y;
}

/// Gaussian elimination, with the largest element of each column as its pivot.
Expr lower_det(Call& call) {
  constexpr int64_t max_order = 128;
  Builder& builder = call.builder();
  Expr a = call.input(0), product;
  const int64_t order = a.dim(-1).value();
  require(order > 0 && may_equal(a.dim(-2), order), "its input must hold square matrices, but is {}", a.shape());
  require<Unsupported>(order <= max_order, "matrices of more than {} rows are not supported", max_order);
  while (a.dim(-1) != 1) {
    const Expr best = builder.add(Op::ArgMax, {abs(slice(a, -1, 0, 1)), builder.scalar(a.rank() - 2, DType::I32)},
                                  {attr::index_type(DType::I32)});
    const Expr place = unsqueeze(best, {-1}), is_pivot = equal(positions(a, -2), place);
    const Expr row = sum(select(is_pivot, a, 0), {-2}), pivot = slice(row, -1, 0, 1), negated = -pivot;
    product = affine(select(equal(place, 0), pivot, negated), product, {});
    const Expr others = slice(select(is_pivot, slice(a, -2, 0, 1), a), -2, 1, {});
    const Expr divisor = select(equal(pivot, 0), 1, pivot);
    a = slice(others - slice(others, -1, 0, 1) / divisor * row, -1, 1, {});
  }
  return squeeze(affine(a, product, {}), {-2, -1});
}

}  // namespace

Lowerings matrix_lowerings() {
  static constexpr Lowering table[] = {
      {"Det", lower_det, "A static dimension of at most 128."},
      {"Gemm", lower_gemm, "Integers only with a whole alpha and beta."},
      {"GroupedMatMul", lower_grouped_matmul},
      {"MatMul", [](Call& call) { return numpy_matmul(call.input(0), call.input(1)); }},
      {"com.microsoft.FusedMatMul", lower_fused_matmul},
  };
  return table;
}

}  // namespace circlet::from_onnx
