#include "passes/legalize/workarounds.h"

#include <limits>

#include "passes/legalize/operands.h"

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

std::vector<Workaround> common_workarounds() {
  return {
      {"bias_of_rank_1", give_flat_bias},
      {"int32_indices", narrow_indices},
      {"gather_axis_not_negative", count_axis_from_start},
      {"no_empty_reshape", fold_empty_tensors},
      {"no_empty_tensors", fold_empty_tensors},
  };
}

}  // namespace

Rules constraint_workarounds(const std::vector<const Constraint*>& constraints) {
  const auto workarounds =
      concatenated(concatenated(common_workarounds(), one_workarounds()),
                   concatenated(onert_workarounds(), concatenated(micro_workarounds(), htp_workarounds())));
  Rules rules;
  for (const Constraint* constraint : constraints) {
    const auto violates = [constraint](const Value& result) { return constraint->is_violated_by(*result.producer); };
    for (const auto& [name, rewrite] : workarounds) {
      if (&constraint_named(name) != constraint) continue;
      rules.push_back({std::string(name), m_any_op(constraint->ops).where(violates), rewrite});
    }
  }
  return rules;
}

}  // namespace circlet
