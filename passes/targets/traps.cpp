#include "passes/targets/traps.h"

#include <algorithm>
#include <limits>

#include "ir/contents.h"
#include "ir/operand_positions.h"
#include "passes/targets/operands.h"

namespace circlet {
namespace {

bool lacks_flat_bias(const Node& node) {
  const Value* bias = node.input(bias_operand(node.op));
  return bias ? bias->type.shape.rank() != 1 : node.op != Op::FullyConnected;
}

Rewrite give_flat_bias(const Match& m) {
  const Expr weights = m.input(1);
  const Dim units = m.result().dim(-1);
  std::vector<Expr> operands = m.inputs();
  operands.resize(bias_operand(m.root().op) + 1);
  Expr& bias = operands.back();
  if (!bias && m.result().dtype() != DType::F32) return {};
  bias = bias ? reshape(bias, {units}) : filled({units}, m.builder().scalar(0), weights);
  return reapplied(m, operands);
}

bool is_wide_index(const Node& node, size_t operand) {
  if (!node.input(operand) || is_data_operand(node.op, operand)) return false;
  const DType dtype = node.inputs[operand]->type.dtype;
  return is_integer(dtype) && dtype != DType::I32 && !(node.op == Op::Gather && dtype == DType::I64);
}

bool has_wide_index(const Node& node) {
  return std::ranges::any_of(iota(0, std::ssize(node.inputs)), [&](int64_t i) { return is_wide_index(node, i); });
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

bool has_unsafe_activation(const Node& node) {
  const Activation activation = node.attributes[attr::activation];
  if (activation == Activation::None) return false;
  return !has(node.op, Trait::Activates) || activation == Activation::Tanh || activation == Activation::SignBit;
}

bool has_negative_axis(const Node& node) { return node.attributes[attr::axis] < 0; }

Rewrite count_axis_from_start(const Match& m) {
  const Attributes& attributes = m.root().attributes;
  return reapplied(m, m.inputs(), attributes.with(attr::axis(attributes[attr::axis] + m.input(0).rank())));
}

bool reverses_several_axes(const Node& node) { return node.inputs[1]->type.shape != Shape{1}; }

bool has_flat_condition(const Node& node) {
  return node.inputs[0]->type.shape.rank() == 1 && node.output()->type.shape.rank() > 1;
}

Rewrite widen_condition(const Match& m) {
  return reapplied(m, {reshape(m.input(0), m.input(0).shape().widened(m.result().rank())), m.input(1), m.input(2)});
}

bool slope_widens(const Node& node) { return !fits_in(node.inputs[1]->type.shape, node.inputs[0]->type.shape); }

bool is_empty_tensor(const Value* value) { return value && value->type.shape.elements() == 0; }

bool is_empty_data(const Node& node, size_t operand) {
  return is_data_operand(node.op, operand) && is_empty_tensor(node.inputs[operand]);
}

bool touches_empty_tensor(const Node& node) {
  return std::ranges::any_of(node.outputs, is_empty_tensor) ||
         std::ranges::any_of(iota(0, std::ssize(node.inputs)), [&](int64_t i) { return is_empty_data(node, i); });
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

bool has_constant_lhs(const Node& node) { return node.inputs[0]->constant.has_value(); }

Rewrite disguise_lhs(const Match& m) {
  const Expr lhs = m.input(0), shape = sizes_of(m.builder(), lhs.shape());
  const Expr copy = m.builder().add_declared({Op::Reshape, {lhs.value(), shape.value()}}, {lhs.type()})[0];
  return reapplied(m, {copy, m.input(1)});
}

bool drops_odd_axes(const Node& node) {
  if (node.attributes[attr::keep_dims] || node.inputs[0]->type.shape.rank() != 4) return false;
  const Ints axes = resolve_axes(constant_ints(*node.inputs[1]).value_or(Ints()), 4);
  return axes != Ints{1, 2} && axes != Ints{3};
}

Rewrite keep_axes(const Match& m) { return as_result(m, reapplied(m, m.inputs(), {attr::keep_dims(true)})[0]); }

bool has_open_size(const Node& node) {
  return !node.inputs[0]->type.shape.is_static() || !node.output()->type.shape.is_static();
}

bool divides_by_zero(const Node& node) {
  const std::optional<Constant>& divisor = node.inputs[1]->constant;
  return divisor && std::ranges::count(divisor->load().to_doubles(), 0.0) > 0;
}

/// MUL does not clamp its infinities.
Rewrite multiply_by_infinity(const Match& m) {
  if (!is_plain(m.root())) return {};
  const Expr divisor = m.input(1), is_zero = equal(divisor, 0);
  return m.input(0) / select(is_zero, 1, divisor) * select(is_zero, 1 / divisor, 1);
}

}  // namespace

std::vector<Trap> traps_of_all() {
  return {
      {{Op::Conv2D, Op::DepthwiseConv2D, Op::TransposeConv, Op::FullyConnected},
       "it without a bias of rank 1",
       lacks_flat_bias,
       give_flat_bias},
      {{}, "sizes or axes that are not int32", has_wide_index, narrow_indices},
      {{}, "this fused activation", has_unsafe_activation},
      {{Op::Gather}, "a negative axis", has_negative_axis, count_axis_from_start},
      {{Op::Reverse}, "it along several axes", reverses_several_axes},
      // ONE reads a 0 as "the size of the input".
      {{Op::Reshape}, "an empty tensor", touches_empty_tensor, fold_empty_tensors},
  };
}

namespace traps {
// ONE's interpreter may apply it along the first axis.
const Trap condition_of_rank_one{{Op::SelectV2}, "a condition of rank 1", has_flat_condition, widen_condition};
const Trap widening_slope{{Op::Prelu}, "a slope that widens its input", slope_widens};

const Trap empty_tensor{{}, "an empty tensor", touches_empty_tensor, fold_empty_tensors};
const Trap constant_lhs{{Op::BatchMatMul}, "a constant on the left", has_constant_lhs, disguise_lhs};
const Trap dropped_axes{{Op::Mean, Op::Sum, Op::ReduceMax, Op::ReduceProd, Op::ReduceAny},
                        "it without keep_dims",
                        drops_odd_axes,
                        keep_axes};
const Trap open_size{{Op::LogSoftmax, Op::DepthToSpace, Op::TopK, Op::Rope}, "it with an open size", has_open_size};
const Trap zero_divisor{{Op::Div}, "a division by zero", divides_by_zero, multiply_by_infinity};
}  // namespace traps

bool disguises_constant(const Value& value) {
  const auto is_lhs = [](const Use& use) { return use.node->op == Op::BatchMatMul && use.operand == 0; };
  return value.producer->op == Op::Reshape && value.producer->inputs[0]->constant &&
         std::ranges::any_of(value.uses, is_lhs);
}

}  // namespace circlet
