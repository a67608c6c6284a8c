#include "ir/build/op_builders.h"

namespace circlet {

Expr Term::beside(const Term& other) const {
  if (expr_) return expr_;
  require(static_cast<bool>(other.expr_), "an operand is missing");
  return other.expr_.builder().scalar(number_, other.expr_.dtype());
}

Expr apply(Op op, Expr x, const Attributes& attributes) { return x.builder().add(op, {x}, attributes); }

Expr apply(Op op, const Term& a, const Term& b) {
  const Expr left = a.beside(b);
  return left.builder().add(op, {left, b.beside(a)});
}

Expr cast(Expr x, DType dtype) { return x.dtype() == dtype ? x : apply(Op::Cast, x, {attr::cast_type(dtype)}); }

Expr select(Expr condition, const Term& if_true, const Term& if_false) {
  return condition.builder().add(Op::SelectV2, {condition, if_true.beside(if_false), if_false.beside(if_true)});
}

Expr activate(Expr x, Activation activation) {
  return activation == Activation::None ? x : apply(op_of(activation), x);
}

Expr affine(Expr x, Expr scale, Expr shift) {
  if (scale) x = x * scale;
  return shift ? x + shift : x;
}

Expr reduce(Op op, Expr x, const Ints& axes, bool keep_dims) {
  if (axes.empty()) return x;
  return x.builder().add(op, {x, x.builder().ints(resolve_axes(axes, x.rank()))}, {attr::keep_dims(keep_dims)});
}

Expr softmax(Expr x, int64_t axis, Op op) {
  const Ints perm = move_axis(axis, -1, x.rank());
  return transpose(apply(op, transpose(x, perm), {attr::beta(op == Op::Softmax ? 1 : 0)}), inverse(perm));
}

Expr normalize(Expr x, const Normalization& norm, Expr scale, Expr shift) {
  return x.builder().add(Op::Norm, {x, scale, shift}, norm.attributes());
}

Expr matmul(Expr lhs, Expr rhs, bool adjoint_lhs, bool adjoint_rhs) {
  return lhs.builder().add(Op::BatchMatMul, {lhs, rhs},
                           {attr::adjoint_lhs(adjoint_lhs), attr::adjoint_rhs(adjoint_rhs)});
}

Expr fully_connected(Expr x, Expr weights, Expr bias) {
  return x.builder().add(Op::FullyConnected, {x, weights, bias}, {attr::keep_num_dims(x.rank() != 2)});
}

}  // namespace circlet
