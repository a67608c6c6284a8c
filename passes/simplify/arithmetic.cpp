#include <algorithm>

#include "ir/analysis/constants.h"
#include "passes/simplify/simplify.h"

namespace circlet {
namespace {

/// The match is `x` itself, unless another operand widened it.
Rewrite just(Expr x, const Match& m) { return x.shape() == m.result().shape() ? x : Expr(); }

Rule remove_neutral_operand() {
  const Pattern x = m_any(), zero = m_splat(0), one = m_splat(1);
  const Pattern by_zero = m_op({Op::Add, Op::Sub, Op::LogicalOr}, {x, zero});
  const Pattern by_one = m_op({Op::Mul, Op::Div, Op::Pow, Op::LogicalAnd}, {x, one});
  return {"remove_neutral_operand", m_either(by_zero, by_one), [=](const Match& m) { return just(m[x], m); }};
}

Rule remove_double_negation() {
  const Pattern x = m_any();
  const auto twice = [&](Op op) { return m_op(op, {m_op(op, {x})}); };
  return {"remove_double_negation", m_either(twice(Op::Neg), twice(Op::LogicalNot)),
          [=](const Match& m) -> Rewrite { return m[x]; }};
}

Rule power_to_square() {
  const Pattern x = m_any();
  return {"power_to_square", m_op(Op::Pow, {x, m_splat(2)}),
          [=](const Match& m) -> Rewrite { return is_float(m[x].dtype()) ? just(square(m[x]), m) : Rewrite(); }};
}

Rule select_known_branch() {
  const Pattern condition = m_constant(), if_true = m_any(), if_false = m_any();
  return {"select_known_branch", m_op({Op::Select, Op::SelectV2}, {condition, if_true, if_false}),
          [=](const Match& m) -> Rewrite {
            const std::optional<double> truth = uniform_value(*m[condition].value());
            return truth ? just(m[*truth != 0 ? if_true : if_false], m) : Rewrite();
          }};
}

Rule select_without_not() {
  const Pattern condition = m_any(), if_true = m_any(), if_false = m_any();
  return {"select_without_not", m_op(Op::SelectV2, {m_op(Op::LogicalNot, {condition}), if_true, if_false}),
          [=](const Match& m) -> Rewrite { return select(m[condition], m[if_false], m[if_true]); }};
}

Rule remove_idle_cast() {
  const Pattern x = m_any();
  return {"remove_idle_cast", m_op(Op::Cast, {x}),
          [=](const Match& m) -> Rewrite { return m[x].dtype() == m.result().dtype() ? m[x] : Expr(); }};
}

/// Whether `wide` holds every value of `narrow`.
bool holds_all_of(DType wide, DType narrow) {
  if (narrow == DType::Bool) return true;
  if (byte_width(wide) <= byte_width(narrow)) return false;
  return is_float(narrow) ? is_float(wide)
                          : wide == DType::I32 || wide == DType::I64 || wide == DType::F32 || wide == DType::F64;
}

Rule compose_casts() {
  const Pattern x = m_any(), between = m_op(Op::Cast, {x});
  return {"compose_casts", m_op(Op::Cast, {between}), [=](const Match& m) -> Rewrite {
            const DType from = m[x].dtype(), via = m[between].dtype(), to = m.result().dtype();
            // Out of range, a float saturates into an integer type where an integer wraps.
            const bool may_saturate =
                from != DType::Bool && from != to && is_float(via) != is_float(from) && is_integer(to);
            return holds_all_of(via, from) && !may_saturate ? cast(m[x], to) : Expr();
          }};
}

/// An elementwise operator broadcasts by itself, so it can run first, on less data.
Rule sink_broadcast() {
  return {"sink_broadcast", m_op(ops_with(Trait::Elementwise)), [](const Match& m) -> Rewrite {
            if (m.root().op == Op::Select || m.root().op == Op::Prelu) return {};
            std::vector<Expr> operands = m.inputs();
            const auto widened = std::ranges::find_if(operands, [](Expr operand) {
              const Node* producer = operand.value()->producer;
              return producer && producer->op == Op::BroadcastTo;
            });
            if (widened == operands.end()) return {};
            const bool is_shared = !widened->value()->has_one_use();
            *widened = m.builder()(widened->value()->producer->inputs[0]);
            const Expr result = m.builder().add(m.root().op, operands, m.root().attributes);
            if (is_shared && result.shape() != m.result().shape()) return {};
            return broadcast_to(result, m.result().shape());
          }};
}

}  // namespace

Rules arithmetic_rules() {
  return {remove_neutral_operand(), remove_double_negation(), power_to_square(), select_known_branch(),
          select_without_not(),     remove_idle_cast(),       compose_casts(),   sink_broadcast()};
}

}  // namespace circlet
