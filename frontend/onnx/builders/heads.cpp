#include "frontend/onnx/builders/heads.h"

namespace circlet::from_onnx {

Expr split_heads(Expr x, int64_t heads) {
  require(x.rank() == 3 && heads > 0 && may_equal(x.dim(2) / heads * heads, x.dim(2)), "{} does not hold {} heads",
          x.shape(), heads);
  return reshape(x, {x.dim(0), x.dim(1), heads, x.dim(2) / heads});
}

Expr merge_heads(Expr x) { return reshape(x, {x.dim(0), x.dim(1), x.dim(2) * x.dim(3)}); }

Expr swap_heads_and_tokens(Expr x) { return transpose(x, {0, 2, 1, 3}); }

Expr grouped_matmul(Expr x, Expr shared, bool adjoint) {
  const Dim &heads = x.dim(1), &groups = shared.dim(1);
  if (heads == groups) return matmul(x, shared, false, adjoint);
  require(groups.value() > 0 && heads.value() % groups.value() == 0, "{} heads cannot share {}", heads, groups);
  const Expr y = matmul(reshape(x, {x.dim(0), groups, heads / groups * x.dim(2), x.dim(3)}), shared, false, adjoint);
  return reshape(y, {y.dim(0), heads, x.dim(2), y.dim(3)}, {x});
}

Expr rotate(Expr x, Expr cosine, Expr sine, bool interleaved) {
  const int64_t size = x.dim(3).value(), half = cosine.dim(-1).value();
  require(0 < half && 2 * half <= size, "it cannot rotate {} of {} elements", 2 * half, size);
  const Expr a = interleaved ? slice(x, 3, 0, 2 * half, 2) : slice(x, 3, 0, half);
  const Expr b = interleaved ? slice(x, 3, 1, 2 * half, 2) : slice(x, 3, half, 2 * half);
  const auto turned = [&](Op op, Expr along, Expr across) {
    const Expr first = along * cosine;
    return apply(op, first, across * sine);
  };
  std::vector<Expr> parts{turned(Op::Sub, a, b), turned(Op::Add, b, a)};
  if (2 * half < size) parts.push_back(slice(x, 3, 2 * half, {}));
  Expr y = concat(parts, 3);
  if (interleaved) {
    Ints sources = iota(0, size);
    for (int64_t i = 0; i < 2 * half; ++i) sources[i] = i / 2 + i % 2 * half;
    y = gather(y, x.builder().ints(sources), 3);
  }
  return y;
}

}  // namespace circlet::from_onnx
