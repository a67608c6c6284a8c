#pragma once

// Canonical forms of float arithmetic. They are read off the graph without changing it, so that a rule can ask
// what a value equals and need not list the ways to write it.

#include <optional>
#include <vector>

#include "ir/build/builder.h"

namespace circlet {

struct Factor {
  const Value* value;
  double power;
  /// The shape in which it broadcasts against the other factors: its own, unless a RESHAPE stands between.
  Shape seen_as;

  /// Whether it meets the others as a tensor of `shape` would.
  bool is_seen_as(const Shape& shape) const;
};

/// coefficient * factors[0].value ^ factors[0].power * ...
struct Product {
  double coefficient = 1;
  std::vector<Factor> factors = {};
  /// Every value that was looked at, outermost first.
  std::vector<const Value*> parts = {};

  /// Its factor, if it has exactly one and that has the given power.
  const Factor* only(double power) const;
  /// Removes a factor `value` of power 1, and returns whether there was one.
  bool take(const Value* value);
};

using Values = std::vector<const Value*>;

/// Looks through MUL, DIV, NEG, squares, roots, reciprocals and RESHAPEs, but none of `whole`.
Product product_of(const Value* value, const Values& whole = {});
/// Looks through ADD and SUB as well.
std::vector<Product> sum_of(const Value* value, const Values& whole = {});

/// coefficient * base ^ power, for the outermost base that fits.
struct Power {
  double coefficient;
  const Value* base;
};
std::optional<Power> as_power(const Value* value, double power);
/// The c for which value = c * x.
std::optional<double> as_multiple(const Value* value, const Value* x);
/// The coefficients of 1, x, x^2 and x^3, if `value` is such a polynomial.
std::optional<std::vector<double>> as_cubic(const Value* value, const Value* x);

/// Equal up to the rounding of a few float32 constants.
bool nearly(double a, double b);
/// The producer of `value`, if it is an unfused node (see `is_unfused`) of that operator.
const Node* defining_op(const Value* value, Op op);

/// x * product, back in the graph. `x` may be left out.
Expr multiplied(Builder& builder, Expr x, const Product& product);
/// Adds or drops leading axes of size 1, which the canonical forms do not tell apart.
Expr with_rank_of(Expr x, Expr like);

}  // namespace circlet
