#include "passes/layout/axis_rules.h"

#include <algorithm>
#include <array>

#include "ir/analysis/constants.h"
#include "ir/build/op_builders.h"
#include "passes/engine/pattern.h"
#include "passes/layout/permutations.h"

namespace circlet {
namespace {

using Operands = std::vector<Expr>;
/// Rewrites what in a node's operands and attributes names axes.
using Adjust = std::function<void(Operands&, Attributes&)>;

int64_t rank_of(const Value* value) { return value->type.shape.rank(); }

/// The same operator, reading the operands at `data` in `perm`. Its result types are the old ones, transposed.
Move same_operator(const Node& node, const Ints& data, const Ints& perm, const Ints& result,
                   const Adjust& adjust = {}) {
  Move move{std::vector<Ints>(node.inputs.size()), result, {}};
  for (const int64_t operand : data) {
    if (node.inputs[operand]) move.operands[operand] = perm;
  }
  move.build = [&node, result, adjust](Operands operands) {
    Builder& builder = operands[0].builder();
    Node moved{.op = node.op, .attributes = node.attributes};
    if (adjust) adjust(operands, moved.attributes);
    for (const Expr& operand : operands) moved.inputs.push_back(operand.value());
    std::vector<Type> types;
    for (const Value* output : node.outputs) {
      const std::array<const Value*, 2> transposed{output, builder.ints(result).value()};
      types.push_back(infer_types({Op::Transpose, transposed, {}})[0]);
    }
    return builder.add_declared(std::move(moved), types);
  };
  return move;
}

/// Where `axes` are found in the new layout.
Ints moved_axes(const Ints& axes, const Ints& perm) {
  return resolve_axes(gathered(inverse(perm), resolve_axes(axes, std::ssize(perm))), std::ssize(perm));
}

Adjust axes_in_operand(size_t index, const Ints& perm) {
  return [=](Operands& x, Attributes&) {
    const Expr axes = x[index].builder().ints(moved_axes(x[index].ints(), perm));
    x[index] = x[index].rank() == 0 ? reshape(axes, {}) : axes;
  };
}

Adjust axis_in_attribute(const Ints& perm) {
  return [=](Operands&, Attributes& a) { a.set(attr::axis(moved_axes({a[attr::axis]}, perm)[0])); };
}

/// For operands with an entry for each axis, such as begins, pads and repeats.
Adjust lists_in_operands(const Ints& indices, const Ints& perm) {
  return [=](Operands& x, Attributes&) {
    for (const int64_t index : indices) x[index] = gather(x[index], x[index].builder().ints(perm), 0);
  };
}

/// The permutation at the rank of the result, where it arrives at an operand that broadcasts.
Ints at_result_rank(const Node& node, const Ints& perm) {
  const int64_t rank = rank_of(node.output());
  return permutation_with(perm, iota(0, rank - std::ssize(perm)), rank);
}

Move move_elementwise(const Node& node, const Ints& arriving) {
  const Ints perm = at_result_rank(node, arriving);
  return same_operator(node, iota(0, std::ssize(node.inputs)), perm, perm);
}

std::optional<Move> move_norm(const Node& node, const Ints& arriving) {
  const Ints perm = at_result_rank(node, arriving);
  Normalization norm = normalization_of(node.view());
  if (norm.groups > 1 && perm[0] != 0) return std::nullopt;  // A GroupNorm's batch stays first.
  norm.axes = moved_axes(norm.axes, perm);
  norm.channel_axis = inverse(perm)[norm.channel_axis];
  return same_operator(node, iota(0, std::ssize(node.inputs)), perm, perm,
                       [norm](Operands&, Attributes& a) { a = norm.attributes(); });
}

Move move_reduction(const Node& node, LayoutSide side, const Ints& arriving) {
  const int64_t rank = rank_of(node.inputs[0]);
  const Ints dropped = node.attributes[attr::keep_dims] ? Ints() : resolve_axes(*constant_ints(*node.inputs[1]), rank);
  const Ints perm = side == result_side ? permutation_with(arriving, dropped, rank) : arriving;
  return same_operator(node, {0}, perm, permutation_without(perm, dropped), axes_in_operand(1, perm));
}

std::optional<Move> move_strided_slice(const Node& node, LayoutSide side, const Ints& arriving) {
  const int64_t rank = rank_of(node.inputs[0]);
  if (node.inputs[3]->type.shape != Shape(Ints{rank})) return std::nullopt;
  Ints dropped = iota(0, rank);
  std::erase_if(dropped, [&](int64_t axis) { return (node.attributes[attr::shrink_axis_mask] >> axis & 1) == 0; });
  const Ints perm = side == result_side ? permutation_with(arriving, dropped, rank) : arriving;
  return same_operator(node, {0}, perm, permutation_without(perm, dropped), [=](Operands& x, Attributes& a) {
    lists_in_operands({1, 2, 3}, perm)(x, a);
    for (const Key<int64_t>& key : {attr::begin_mask, attr::end_mask, attr::shrink_axis_mask}) {
      int64_t mask = 0;
      for (int64_t axis = 0; axis < rank; ++axis) mask |= (a[key] >> perm[axis] & 1) << axis;
      a.set(key(mask));
    }
  });
}

/// A flatten may scramble its last axis if only constant weights read it. The GATHER that restores the order is
/// then folded into those (channels.h).
std::optional<Move> move_flatten(const Node& node, const Ints& perm) {
  const Shape &from = node.inputs[0]->type.shape, &to = node.output()->type.shape;
  const auto has_weights = [&](const Use& use) {
    return use.operand == 0 && use.node->op == Op::FullyConnected && !use.node->is_quantized() &&
           use.node->inputs[1]->constant && use.node->inputs[1]->type.shape[1] == to.back();
  };
  if (to.empty() || node.output()->output_count > 0 || !std::ranges::all_of(node.output()->uses, has_weights))
    return {};
  int64_t first = 0;
  while (first < from.rank() && from.part(first, from.rank()).elements() != to.back()) ++first;
  const Shape flattened = from.part(first, from.rank());
  const Ints leading(perm.begin(), perm.begin() + first);
  if (flattened.empty() || !flattened.is_static() || leading != iota(0, first)) return std::nullopt;
  return Move{{perm, {}}, iota(0, to.rank()), [=](const Operands& x) {
                const Ints inner = permutation_without(perm, leading);
                const Expr stored =
                    reshape(x[0].builder().ints(iota(0, to.back().value())), gathered(flattened, inner));
                const Expr positions = reshape(transpose(stored, inverse(inner)), {to.back()});
                return Operands{gather(x[0].builder().add(Op::Reshape, x), positions, -1)};
              }};
}

std::optional<Move> move_reshape(const Node& node, LayoutSide side, const Ints& arriving) {
  const Shape &from = node.inputs[0]->type.shape, &to = node.output()->type.shape;
  const bool forward = side != result_side;
  const std::optional<Ints> crossed = permutation_across_reshape(arriving, forward ? from : to, forward ? to : from);
  if (!crossed) return forward ? move_flatten(node, arriving) : std::nullopt;
  const Ints result = forward ? *crossed : arriving;
  if (result.empty()) return std::nullopt;
  return same_operator(node, {0}, forward ? arriving : *crossed, result, lists_in_operands({1}, result));
}

/// (A B)^T = B^T A^T.
std::optional<Move> move_matmul(const Node& node, const Ints& perm) {
  const Shape& shape = node.output()->type.shape;
  const Ints swap = move_axis(-1, -2, shape.rank());
  if (!is_unfused(node) || effective_permutation(perm, shape) != effective_permutation(swap, shape))
    return std::nullopt;
  return Move{{{}, {}}, swap, [flags = node.attributes](const Operands& x) {
                return Operands{matmul(x[1], x[0], !flags[attr::adjoint_rhs], !flags[attr::adjoint_lhs])};
              }};
}

Move move_shape(const Node& node, const Ints& perm) {
  return {{perm}, {0}, [&node, perm](const Operands& x) {
            return Operands{gather(apply(Op::Shape, x[0], node.attributes), x[0].builder().ints(inverse(perm)), 0)};
          }};
}

std::optional<Move> move_one_operand(const Node& node, LayoutSide side, const Ints& perm) {
  const auto in_place = [&](const Adjust& adjust) {
    return same_operator(node, {static_cast<int64_t>(input_operand(node.op))}, perm, perm, adjust);
  };
  if (has(node.op, Trait::Reduces)) return move_reduction(node, side, perm);
  switch (node.op) {
    case Op::ArgMax:
    case Op::ArgMin: return move_reduction(node, side, perm);
    case Op::Softmax:
    case Op::LogSoftmax: return perm.back() == std::ssize(perm) - 1 ? std::optional(in_place({})) : std::nullopt;
    case Op::Cumsum:
    case Op::Reverse: return in_place(axes_in_operand(1, perm));
    case Op::Split: return in_place(axes_in_operand(0, perm));
    case Op::SplitV: return in_place(axes_in_operand(2, perm));
    case Op::Gather:
      return rank_of(node.inputs[1]) == 1 ? std::optional(in_place(axis_in_attribute(perm))) : std::nullopt;
    case Op::Slice: return in_place(lists_in_operands({1, 2}, perm));
    case Op::StridedSlice: return move_strided_slice(node, side, perm);
    case Op::Pad:
    case Op::PadV2:
    case Op::MirrorPad:
    case Op::Tile: return in_place(lists_in_operands({1}, perm));
    case Op::BroadcastTo: {
      const Ints wide = at_result_rank(node, perm);
      return same_operator(node, {0}, wide, wide, lists_in_operands({1}, wide));
    }
    case Op::Reshape: return move_reshape(node, side, perm);
    case Op::BatchMatMul: return side == result_side ? move_matmul(node, perm) : std::nullopt;
    case Op::Shape: return side == result_side ? std::nullopt : std::optional(move_shape(node, perm));
    default: return std::nullopt;
  }
}

}  // namespace

std::optional<Move> move_for(const Node& node, LayoutSide side, const Ints& perm) {
  if (has(node.op, Trait::Elementwise)) return move_elementwise(node, perm);
  if (node.op == Op::Norm) return move_norm(node, perm);
  if (node.op == Op::Concatenation) {
    return same_operator(node, iota(0, std::ssize(node.inputs)), perm, perm, axis_in_attribute(perm));
  }
  return side == result_side || side == info(node.op).operands.find(OperandRole::Data)
             ? move_one_operand(node, side, perm)
             : std::nullopt;
}

bool takes_adjoints(const Node& node) { return node.op == Op::BatchMatMul; }

}  // namespace circlet
