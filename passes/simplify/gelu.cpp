// GELU(x) = x * (1 + gate(x)) / 2, where the gate is erf(x / sqrt(2)) or tanh(sqrt(2 / pi) * (x + 0.044715 x^3)).
#include <algorithm>
#include <cmath>
#include <numbers>

#include "passes/engine/algebra.h"
#include "passes/simplify/rounding.h"
#include "passes/simplify/simplify.h"

namespace circlet {
namespace {

/// coefficient * (1 + node).
struct Gate {
  double coefficient;
  const Node* node;
};

std::optional<Gate> as_gate(const Factor& factor) {
  if (factor.power != 1 || !factor.is_seen_as(factor.value->type.shape)) return std::nullopt;
  std::vector<Product> terms = sum_of(factor.value);
  if (terms.size() != 2) return std::nullopt;
  if (terms[0].factors.empty()) std::swap(terms[0], terms[1]);
  const Factor* curve = terms[0].only(1);
  if (!curve || !terms[1].factors.empty() || !nearly(terms[0].coefficient, terms[1].coefficient)) return std::nullopt;
  for (const Op op : {Op::Erf, Op::Tanh}) {
    const Node* node = defining_op(curve->value, op);
    if (node && curve->is_seen_as(curve->value->type.shape)) return Gate{terms[1].coefficient, node};
  }
  return std::nullopt;
}

bool is_gate_of(const Node& gate, const Value* x) {
  const double slope = std::sqrt(2 / std::numbers::pi);
  const std::vector<double> expected = gate.op == Op::Erf ? std::vector<double>{0, 1 / std::numbers::sqrt2, 0, 0}
                                                          : std::vector<double>{0, slope, 0, slope * 0.044715};
  const std::optional<std::vector<double>> found = as_cubic(gate.inputs[0], x);
  return found && std::ranges::equal(*found, expected, nearly);
}

Rewrite fuse_gelu(const Match& m) {
  const Product opened = product_of(m.root().output());
  for (const Factor& factor : opened.factors) {
    const std::optional<Gate> gate = as_gate(factor);
    if (!gate) continue;
    for (const Value* x : opened.parts) {
      if (!is_gate_of(*gate->node, x)) continue;
      Product rest = product_of(m.root().output(), {x, factor.value});
      if (!rest.take(x) || !rest.take(factor.value)) continue;
      rest.coefficient *= 2 * gate->coefficient;
      // No two runtimes agree on the last bit of the gate, so only the other factors can be told to have moved.
      if (!rest.factors.empty() || !is_power_of_two(rest.coefficient)) require_continuous_readers(m.result());
      require_moderate(rest.coefficient);
      const Expr gelu = apply(Op::Gelu, m.builder()(x), {attr::approximate(gate->node->op == Op::Tanh)});
      return with_rank_of(multiplied(m.builder(), gelu, rest), m.result());
    }
  }
  return {};
}

/// Where the half comes last, x * (1 + gate) has become 2 * GELU(x) first.
Rule merge_scalar_factors() {
  const Pattern x = m_any(), first = m_scalar(), second = m_scalar();
  const Pattern inner = m_op({Op::Mul, Op::Div}, {x, first}).used_once();
  return {"merge_scalar_factors", m_op({Op::Mul, Op::Div}, {inner, second}), [=](const Match& m) -> Rewrite {
            const std::optional<double> factor = as_multiple(m.root().output(), m[x].value());
            if (!factor || *factor == 0) return {};
            const double a = m[first].scalar(), b = m[second].scalar();
            for (const double each : {a, b, *factor}) require_moderate(each);
            if (!is_power_of_two(a) || !is_power_of_two(b)) require_continuous_readers(m.result());
            return with_rank_of(m[x] * *factor, m.result());
          }};
}

}  // namespace

Rules gelu_rules() { return {{"fuse_gelu", m_op({Op::Mul, Op::Div}), fuse_gelu}, merge_scalar_factors()}; }

}  // namespace circlet
