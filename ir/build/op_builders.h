#pragma once

// Op builders for lowerings and rules: each function adds its operators to the graph of its operands.
// Axes may be negative. A function whose result would equal its input returns the input.

#include <optional>
#include <vector>

#include "ir/build/builder.h"
#include "ir/ops/normalization.h"

namespace circlet {

/// An operand of a formula: an Expr, or a number that takes the type of the operand beside it.
class Term {
 public:
  Term(Expr expr) : expr_(expr) {}          // NOLINT(google-explicit-constructor)
  Term(double number) : number_(number) {}  // NOLINT(google-explicit-constructor)
  Expr beside(const Term& other) const;

 private:
  Expr expr_;
  double number_ = 0;
};

Expr apply(Op op, Expr x, const Attributes& attributes = {});
Expr apply(Op op, const Term& a, const Term& b);

inline Expr operator+(const Term& a, const Term& b) { return apply(Op::Add, a, b); }
inline Expr operator-(const Term& a, const Term& b) { return apply(Op::Sub, a, b); }
inline Expr operator*(const Term& a, const Term& b) { return apply(Op::Mul, a, b); }
inline Expr operator/(const Term& a, const Term& b) { return apply(Op::Div, a, b); }
inline Expr operator<(const Term& a, const Term& b) { return apply(Op::Less, a, b); }
inline Expr operator>(const Term& a, const Term& b) { return apply(Op::Greater, a, b); }
inline Expr operator<=(const Term& a, const Term& b) { return apply(Op::LessEqual, a, b); }
inline Expr operator>=(const Term& a, const Term& b) { return apply(Op::GreaterEqual, a, b); }
inline Expr operator&(Expr a, Expr b) { return apply(Op::LogicalAnd, a, b); }
inline Expr operator|(Expr a, Expr b) { return apply(Op::LogicalOr, a, b); }
inline Expr operator~(Expr x) { return apply(Op::LogicalNot, x); }
inline Expr operator-(Expr x) { return apply(Op::Neg, x); }
inline Expr equal(const Term& a, const Term& b) { return apply(Op::Equal, a, b); }
inline Expr not_equal(const Term& a, const Term& b) { return apply(Op::NotEqual, a, b); }
inline Expr maximum(const Term& a, const Term& b) { return apply(Op::Maximum, a, b); }
inline Expr minimum(const Term& a, const Term& b) { return apply(Op::Minimum, a, b); }
inline Expr pow(const Term& a, const Term& b) { return apply(Op::Pow, a, b); }
inline Expr abs(Expr x) { return apply(Op::Abs, x); }
inline Expr erf(Expr x) { return apply(Op::Erf, x); }
inline Expr exp(Expr x) { return apply(Op::Exp, x); }
inline Expr floor(Expr x) { return apply(Op::Floor, x); }
inline Expr log(Expr x) { return apply(Op::Log, x); }
inline Expr relu(Expr x) { return apply(Op::Relu, x); }
inline Expr rsqrt(Expr x) { return apply(Op::Rsqrt, x); }
inline Expr sigmoid(Expr x) { return apply(Op::Logistic, x); }
inline Expr sqrt(Expr x) { return apply(Op::Sqrt, x); }
inline Expr square(Expr x) { return apply(Op::Square, x); }
inline Expr tanh(Expr x) { return apply(Op::Tanh, x); }

Expr cast(Expr x, DType dtype);
Expr select(Expr condition, const Term& if_true, const Term& if_false);
Expr activate(Expr x, Activation activation);
/// x * scale + shift, of which either may be left out.
Expr affine(Expr x, Expr scale, Expr shift);

Expr reduce(Op op, Expr x, const Ints& axes, bool keep_dims = true);
inline Expr mean(Expr x, const Ints& axes) { return reduce(Op::Mean, x, axes); }
inline Expr sum(Expr x, const Ints& axes) { return reduce(Op::Sum, x, axes); }
/// SOFTMAX or LOG_SOFTMAX along any axis.
Expr softmax(Expr x, int64_t axis = -1, Op op = Op::Softmax);
Expr normalize(Expr x, const Normalization& norm, Expr scale = {}, Expr shift = {});
Expr matmul(Expr lhs, Expr rhs, bool adjoint_lhs = false, bool adjoint_rhs = false);
/// x @ weights^T + bias over the last axis of x.
Expr fully_connected(Expr x, Expr weights, Expr bias = {});

/// The dimensions as an int32 vector. Dynamic ones are read at run time from `sources` or the graph's inputs.
Expr sizes_of(Builder& builder, const Shape& dims, const std::vector<Expr>& sources = {});
/// Dynamic dimensions in `shape` are found as by `sizes_of`, with x among the sources.
Expr reshape(Expr x, const Shape& shape, std::vector<Expr> sources = {});
inline Expr reshape_like(Expr x, Expr like) { return reshape(x, like.shape(), {like}); }
/// Adds axes of size 1, which stand at `axes` in the result.
Expr unsqueeze(Expr x, const Ints& axes);
Expr squeeze(Expr x, const Ints& axes);
Expr broadcast_to(Expr x, const Shape& shape, std::vector<Expr> sources = {});
Expr transpose(Expr x, const Ints& perm);
Expr concat(const std::vector<Expr>& parts, int64_t axis);
/// x[..., begin:end:step, ...] as in Python.
Expr slice(Expr x, int64_t axis, std::optional<int64_t> begin, std::optional<int64_t> end, int64_t step = 1);
/// Into equal parts.
std::vector<Expr> split(Expr x, int64_t axis, int64_t parts);
/// The indices must not be negative.
Expr gather(Expr x, Expr indices, int64_t axis);
/// `pads` holds (before, after) for each axis in turn.
Expr pad(Expr x, const Ints& pads, double value = 0);
/// The second operand of the padding operators, from the same list.
Expr pad_table(Builder& builder, const Ints& pads);

}  // namespace circlet
