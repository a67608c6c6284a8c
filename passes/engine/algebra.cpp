#include "passes/engine/algebra.h"

#include <algorithm>
#include <cmath>

#include "ir/analysis/constants.h"
#include "ir/build/op_builders.h"
#include "passes/engine/pattern.h"

namespace circlet {
namespace {

/// How far below a value the forms look. It bounds the work for each node.
constexpr int max_depth = 7;

const Node* openable(const Value* value, int depth) {
  const Node* node = value->producer;
  return depth > 0 && node && value->type.dtype == DType::F32 && is_unfused(*node) ? node : nullptr;
}

std::optional<double> exponent_of(const Node& node) {
  switch (node.op) {
    case Op::Square: return 2;
    case Op::Sqrt: return 0.5;
    case Op::Rsqrt: return -0.5;
    case Op::Pow: return constant_scalar(*node.inputs[1]);
    default: return std::nullopt;
  }
}

Product times(Product a, const Product& b) {
  a.coefficient *= b.coefficient;
  a.parts = concatenated(std::move(a.parts), b.parts);
  for (const Factor& factor : b.factors) {
    // x / x is not 1 at 0, so opposite powers stay apart.
    const auto same_base = std::ranges::find_if(a.factors, [&](const Factor& other) {
      return other.value == factor.value && other.seen_as == factor.seen_as && other.power * factor.power > 0;
    });
    if (same_base == a.factors.end()) {
      a.factors.push_back(factor);
    } else {
      same_base->power += factor.power;
    }
  }
  return a;
}

std::optional<Product> raised(Product base, double exponent) {
  // sqrt(a * b) is not sqrt(a) * sqrt(b), nor is sqrt(a^2) a.
  const bool root_opens = base.coefficient > 0 && (base.only(1) || base.only(-1));
  if (exponent != 2 && std::abs(exponent) != 1 && !(std::abs(exponent) == 0.5 && root_opens)) return std::nullopt;
  base.coefficient = std::pow(base.coefficient, exponent);
  for (Factor& factor : base.factors) factor.power *= exponent;
  return base;
}

Product open_product(const Value* value, const Values& whole, int depth);

std::optional<Product> open_node(const Node& node, const Values& whole, int depth) {
  const auto operand = [&](size_t index) { return open_product(node.inputs[index], whole, depth - 1); };
  if (node.op == Op::Mul) return times(operand(0), operand(1));
  if (node.op == Op::Div) return times(operand(0), *raised(operand(1), -1));
  if (node.op == Op::Neg) return times(operand(0), {.coefficient = -1});
  if (const std::optional<double> exponent = exponent_of(node)) return raised(operand(0), *exponent);
  if (node.op != Op::Reshape) return std::nullopt;
  Product inner = operand(0);
  if (inner.factors.size() != 1) return std::nullopt;
  inner.factors[0].seen_as = node.output()->type.shape;
  return inner;
}

Product open_product(const Value* value, const Values& whole, int depth) {
  if (std::ranges::count(whole, value) == 0) {
    const std::optional<double> number = constant_scalar(*value);
    if (number && std::isfinite(*number)) return {.coefficient = *number};
    const Node* node = openable(value, depth);
    std::optional<Product> product = node ? open_node(*node, whole, depth) : std::nullopt;
    if (product && std::isfinite(product->coefficient)) {
      product->parts.insert(product->parts.begin(), value);
      return *product;
    }
  }
  return {1, {{value, 1, value->type.shape}}, {value}};
}

std::vector<Product> open_sum(const Value* value, const Values& whole, int depth) {
  const Product product = product_of(value, whole);
  const Factor* factor = product.only(1);
  const bool opens =
      factor && factor->is_seen_as(factor->value->type.shape) && !std::ranges::count(whole, factor->value);
  const Node* node = opens ? openable(factor->value, depth) : nullptr;
  if (!node || (node->op != Op::Add && node->op != Op::Sub)) return {product};
  std::vector<Product> terms;
  for (const size_t side : {0, 1}) {
    for (Product& term : open_sum(node->inputs[side], whole, depth - 1)) {
      term.coefficient *= product.coefficient * (side == 1 && node->op == Op::Sub ? -1 : 1);
      terms.push_back(std::move(term));
    }
  }
  return terms;
}

using Cubic = std::vector<double>;

std::optional<Cubic> times(const Cubic& a, const Cubic& b) {
  Cubic result(a.size());
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (a[i] * b[j] == 0) continue;
      if (i + j >= result.size()) return std::nullopt;
      result[i + j] += a[i] * b[j];
    }
  }
  return result;
}

std::optional<Cubic> open_cubic(const Value* value, const Value* x, int depth) {
  if (value == x) return Cubic{0, 1, 0, 0};
  if (const std::optional<double> number = constant_scalar(*value)) return Cubic{*number, 0, 0, 0};
  const Node* node = openable(value, depth);
  const std::optional<Cubic> a =
      node && has(node->op, Trait::Elementwise) ? open_cubic(node->inputs[0], x, depth - 1) : std::nullopt;
  if (!a) return std::nullopt;
  if (const std::optional<double> exponent = exponent_of(*node)) {
    const std::optional<Cubic> squared = times(*a, *a);
    if (*exponent == 3 && squared) return times(*squared, *a);
    return *exponent == 2 ? squared : std::nullopt;
  }
  std::optional<Cubic> b = node->input(1) ? open_cubic(node->inputs[1], x, depth - 1) : std::nullopt;
  if (!b) return std::nullopt;
  if (node->op == Op::Mul) return times(*a, *b);
  if (node->op == Op::Div && node->inputs[1]->constant) return times(*a, Cubic{1 / (*b)[0], 0, 0, 0});
  if (node->op != Op::Add && node->op != Op::Sub) return std::nullopt;
  for (size_t i = 0; i < b->size(); ++i) (*b)[i] = (*a)[i] + (node->op == Op::Add ? (*b)[i] : -(*b)[i]);
  return b;
}

}  // namespace

bool Factor::is_seen_as(const Shape& shape) const {
  return seen_as.widened(shape.rank()) == shape.widened(seen_as.rank());
}

bool Product::take(const Value* value) {
  return std::erase_if(factors, [&](const Factor& factor) {
           return factor.value == value && factor.power == 1 && factor.is_seen_as(value->type.shape);
         }) == 1;
}

const Factor* Product::only(double power) const {
  return factors.size() == 1 && factors[0].power == power ? factors.data() : nullptr;
}

Product product_of(const Value* value, const Values& whole) { return open_product(value, whole, max_depth); }

std::vector<Product> sum_of(const Value* value, const Values& whole) { return open_sum(value, whole, max_depth / 2); }

std::optional<Power> as_power(const Value* value, double power) {
  for (const Value* base : product_of(value).parts) {
    const Product product = product_of(value, {base});
    const Factor* factor = product.only(power);
    if (factor && factor->value == base && factor->is_seen_as(base->type.shape))
      return Power{product.coefficient, base};
  }
  return std::nullopt;
}

std::optional<double> as_multiple(const Value* value, const Value* x) {
  const Product product = product_of(value, {x});
  const Factor* factor = product.only(1);
  if (factor && factor->value == x && factor->is_seen_as(x->type.shape)) return product.coefficient;
  return std::nullopt;
}

std::optional<std::vector<double>> as_cubic(const Value* value, const Value* x) {
  return open_cubic(value, x, max_depth);
}

bool nearly(double a, double b) { return std::abs(a - b) <= 4e-7 * std::abs(b); }

const Node* defining_op(const Value* value, Op op) {
  return value->producer && value->producer->op == op && is_unfused(*value->producer) ? value->producer : nullptr;
}

Expr multiplied(Builder& builder, Expr x, const Product& product) {
  for (const Factor& factor : product.factors) {
    Expr base = reshape(builder(factor.value), factor.seen_as);
    if (const double power = std::abs(factor.power); power != 1) base = power == 0.5 ? sqrt(base) : pow(base, power);
    if (factor.power < 0) {
      x = x ? x / base : 1.0 / base;
    } else {
      x = x ? x * base : base;
    }
  }
  require<Unsupported>(product.coefficient == 0 || std::isnormal(static_cast<float>(product.coefficient)),
                       "a factor of {:g} does not fit float32", product.coefficient);
  if (!x) return builder.scalar(product.coefficient);
  return nearly(product.coefficient, 1) ? x : x * product.coefficient;
}

Expr with_rank_of(Expr x, Expr like) {
  const Shape wide = x.shape().widened(like.rank());
  return reshape(x, wide.part(wide.rank() - like.rank(), wide.rank()));
}

}  // namespace circlet
