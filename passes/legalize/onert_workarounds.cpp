#include <algorithm>
#include <limits>

#include "ir/build/quantized.h"
#include "ir/ops/window.h"
#include "passes/legalize/operands.h"
#include "passes/legalize/workarounds.h"
#include "passes/qdq/qdq.h"

namespace circlet {
namespace {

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

Rewrite quantize_through_other_sign(const Match& m) {
  const Type& type = m.result().type();
  return quantized(quantized(m.input(0), with_other_sign(type)), type);
}

Rewrite requantize_through_floats(const Match& m) { return quantized(dequantized(m.input(0)), m.result().type()); }

Rewrite store_as_floats(const Match& m) {
  return m.input(0).is_constant() ? quantizer::dequantized_constant(m.input(0)) : Expr();
}

Rewrite pad_explicitly(const Match& m) {
  std::vector<Expr> operands = m.inputs();
  Ints pads{0, 0};
  for (int64_t axis = 1; const Window& window : windows_of(m.root().view())) {
    const bool pads_all_sizes_alike = window.stride == 1 || window.size == 1;
    const Dim size = operands[0].dim(axis++);
    const auto [before, after] = window.pads(pads_all_sizes_alike ? window.size : size.value(), Padding::Same);
    pads.insert(pads.end(), {before, after});
  }
  operands[0] = pad(operands[0], concatenated(pads, {0, 0}));
  return reapplied(m, operands, m.root().attributes.with(attr::padding(Padding::Valid)));
}

/// A begin that is moved to a spare last element gives an empty slice, since the slice ends before that element.
Rewrite slice_before_spare_element(const Match& m, int64_t axis) {
  const int64_t end_mask = m.root().attributes[attr::end_mask], bit = int64_t{1} << axis;
  Ints ends = m.input(2).ints();
  const Expr head = (end_mask & bit) != 0 ? m.input(0) : slice(m.input(0), axis, 0, ends[axis]);
  ends[axis] = -1;
  Node node{Op::StridedSlice, m.root().inputs, m.root().attributes.with(attr::end_mask(end_mask & ~bit))};
  node.inputs[0] = concat({head, slice(head, axis, -1, std::nullopt)}, axis).value();
  node.inputs[2] = m.builder().ints(ends).value();
  return m.builder().add_declared(std::move(node), {m.result().type()});
}

/// Where the begin lies past the last element, the end becomes 0.
Rewrite slice_to_guarded_end(const Match& m, const Ints& axes) {
  constexpr int64_t far = std::numeric_limits<int32_t>::max();
  Builder& builder = m.builder();
  const int64_t count = m.input(3).dim(0).value();
  int64_t end_mask = m.root().attributes[attr::end_mask];
  Ints kept(count, 1), opened(count, 0);
  Shape limits(count, far);
  for (const int64_t axis : axes) {
    limits[axis] = m.input(0).dim(axis);
    if ((end_mask >> axis & 1) != 0) kept[axis] = 0, opened[axis] = far;
    end_mask &= ~(int64_t{1} << axis);
  }
  const Expr end = m.input(2) * builder.ints(kept) + builder.ints(opened);
  const Expr begin = minimum(m.input(1), far - 1);
  Node node{Op::StridedSlice, m.root().inputs, m.root().attributes.with(attr::end_mask(end_mask))};
  node.inputs[2] = (end * cast(begin < sizes_of(builder, limits, {m.input(0)}), DType::I32)).value();
  return builder.add_declared(std::move(node), {m.result().type()});
}

/// Constant bounds stay constant, so that onert can still infer the shape beforehand.
Rewrite keep_slice_empty(const Match& m) {
  const Ints axes = axes_sliced_past_the_end(m.root());
  const bool has_constant_bounds = m.input(1).is_constant() && m.input(2).is_constant();
  return has_constant_bounds ? slice_before_spare_element(m, axes[0]) : slice_to_guarded_end(m, axes);
}

Rewrite gather_one_row(const Match& m) {
  const Expr indices = m.input(1);
  return as_result(m, reapplied(m, {m.input(0), reshape(indices, {indices.shape().elements()})})[0]);
}

Rewrite multiply_one_matrix(const Match& m) {
  std::vector<Expr> operands = m.inputs();
  const Dim depth = operands[1].dim(1);
  operands[0] = reshape(operands[0], {operands[0].shape().elements() / depth, depth});
  return as_result(m, reapplied(m, operands)[0]);
}

}  // namespace

std::vector<Workaround> onert_workarounds() {
  return {
      {"no_constant_matmul_lhs", disguise_lhs},
      {"reductions_keep_dims", keep_axes},
      {"no_division_by_zero", multiply_by_infinity},
      {"no_quantize_to_int8", quantize_through_other_sign},
      {"no_quantize_to_uint8", quantize_through_other_sign},
      {"requantize_only_sign", requantize_through_floats},
      {"dequantize_per_tensor", store_as_floats},
      {"no_padded_single_window", pad_explicitly},
      {"slices_begin_inside", keep_slice_empty},
      {"flat_ggml_indices", gather_one_row},
      {"four_ggml_axes", multiply_one_matrix},
  };
}

bool disguises_constant(const Value& value) {
  const auto is_lhs = [](const Use& use) { return use.node->op == Op::BatchMatMul && use.operand == 0; };
  return value.producer->op == Op::Reshape && value.producer->inputs[0]->constant &&
         std::ranges::any_of(value.uses, is_lhs);
}

}  // namespace circlet
