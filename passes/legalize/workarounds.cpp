#include "passes/legalize/workarounds.h"

#include <algorithm>
#include <limits>

#include "ir/build/quantized.h"
#include "passes/legalize/operands.h"
#include "passes/quantization/quantization.h"

namespace circlet {
namespace {

Rewrite give_flat_bias(const Match& m) {
  const Expr weights = m.input(weights_operand(m.root().op));
  const Dim units = m.result().dim(-1);
  std::vector<Expr> operands = m.inputs();
  operands.resize(bias_operand(m.root().op) + 1);
  Expr& bias = operands.back();
  if (!bias && m.result().dtype() != DType::F32) return {};
  bias = bias ? reshape(bias, {units}) : filled({units}, m.builder().scalar(0), weights);
  return reapplied(m, operands);
}

Rewrite narrow_indices(const Match& m) {
  constexpr double far = std::numeric_limits<int32_t>::max();
  std::vector<Expr> operands = m.inputs();
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!is_wide_index(m.root(), i)) continue;
    // The bounds of a slice may lie far outside the tensor. Anything else that is valid fits.
    const bool may_be_far = m.root().op == Op::StridedSlice && operands[i].dtype() == DType::I64;
    operands[i] = cast(may_be_far ? minimum(maximum(operands[i], -far), far) : operands[i], DType::I32);
  }
  return reapplied(m, operands);
}

Rewrite count_axis_from_start(const Match& m) {
  const Attributes& attributes = m.root().attributes;
  return reapplied(m, m.inputs(), attributes.with(attr::axis(attributes[attr::axis] + m.input(0).rank())));
}

Rewrite widen_condition(const Match& m) {
  return reapplied(m, {reshape(m.input(0), m.input(0).shape().widened(m.result().rank())), m.input(1), m.input(2)});
}

/// An empty tensor is a constant, and so is most of what is computed from one.
Rewrite fold_empty_tensors(const Match& m) {
  const auto nothing = [&](Expr like) { return m.builder().filled(like.shape().extents(), 0, like.dtype()); };
  if (m.root().outputs.size() == 1 && is_empty_tensor(m.root().output())) return nothing(m.result());
  std::vector<Expr> operands = m.inputs();
  if (m.root().op == Op::Concatenation) {
    std::erase_if(operands, [](Expr part) { return is_empty_tensor(part.value()); });
    return concat(operands, m.root().attributes[attr::axis]);
  }
  for (Expr& operand : operands) operand = is_empty_tensor(operand.value()) ? nothing(operand) : operand;
  const std::vector<Expr> results = reapplied(m, operands);
  return results[0].is_constant() ? results : Rewrite();
}

Rewrite disguise_lhs(const Match& m) {
  const Expr lhs = m.input(0), shape = sizes_of(m.builder(), lhs.shape());
  const Expr copy = m.builder().add_declared({Op::Reshape, {lhs.value(), shape.value()}}, {lhs.type()})[0];
  return reapplied(m, {copy, m.input(1)});
}

Rewrite keep_axes(const Match& m) { return as_result(m, reapplied(m, m.inputs(), {attr::keep_dims(true)})[0]); }

/// MUL does not clamp its infinities.
Rewrite multiply_by_infinity(const Match& m) {
  if (!is_unfused(m.root())) return {};
  const Expr divisor = m.input(1), is_zero = equal(divisor, 0);
  return m.input(0) / select(is_zero, 1, divisor) * select(is_zero, 1 / divisor, 1);
}

Rewrite quantize_through_uint8(const Match& m) {
  const Type& type = m.result().type();
  return quantized(quantized(m.input(0), with_other_sign(type)), type);
}

Rewrite requantize_through_floats(const Match& m) { return quantized(dequantized(m.input(0)), m.result().type()); }

Rewrite store_as_floats(const Match& m) { return m.input(0).is_constant() ? dequantized_constant(m.input(0)) : Expr(); }

/// An operator whose constraint has no row here is decomposed instead.
constexpr auto workarounds = std::to_array<std::pair<std::string_view, Rewrite (*)(const Match&)>>({
    {"bias_of_rank_1", give_flat_bias},
    {"int32_indices", narrow_indices},
    {"gather_axis_not_negative", count_axis_from_start},
    {"no_empty_reshape", fold_empty_tensors},
    {"no_condition_of_rank_1", widen_condition},
    {"no_empty_tensors", fold_empty_tensors},
    {"no_constant_matmul_lhs", disguise_lhs},
    {"reductions_keep_dims", keep_axes},
    {"no_division_by_zero", multiply_by_infinity},
    {"no_quantize_to_int8", quantize_through_uint8},
    {"requantize_only_sign", requantize_through_floats},
    {"dequantize_per_tensor", store_as_floats},
});

}  // namespace

Rules constraint_workarounds(const Target& target) {
  Rules rules;
  for (const Constraint* constraint : target.constraints) {
    const auto violates = [constraint](const Value& result) { return constraint->is_violated_by(*result.producer); };
    for (const auto& [name, rewrite] : workarounds) {
      if (&constraint_named(name) != constraint) continue;
      rules.push_back({std::string(name), m_any_op(constraint->ops).where(violates), rewrite});
    }
  }
  return rules;
}

bool disguises_constant(const Value& value) {
  const auto is_lhs = [](const Use& use) { return use.node->op == Op::BatchMatMul && use.operand == 0; };
  return value.producer->op == Op::Reshape && value.producer->inputs[0]->constant &&
         std::ranges::any_of(value.uses, is_lhs);
}

}  // namespace circlet
