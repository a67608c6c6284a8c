#include "passes/legalize/dimensions/parallel_axes.h"

#include "ir/analysis/constants.h"
#include "ir/ops/window.h"

namespace circlet {
namespace {

int64_t tensor_rank(const Value* value) { return value->type.shape.rank(); }

Ints broadcast_axes(const Node& node, int64_t axis) {
  Ints axes;
  for (const Value* input : node.inputs) {
    const int64_t own = axis + tensor_rank(input) - tensor_rank(node.output());
    axes.push_back(own >= 0 && input->type.shape[own] != 1 ? own : no_axis);
  }
  return axes;
}

Ints matmul_axes(const Node& node, int64_t axis) {
  const int64_t from_end = tensor_rank(node.output()) - axis;
  if (from_end > 2) return broadcast_axes(node, axis);
  if (from_end == 2) return {tensor_rank(node.inputs[0]) - (node.attributes[attr::adjoint_lhs] ? 1 : 2)};
  return {no_axis, tensor_rank(node.inputs[1]) - (node.attributes[attr::adjoint_rhs] ? 2 : 1)};
}

Ints gather_axes(const Node& node, int64_t axis) {
  const int64_t along = resolve_axis(node.attributes[attr::axis], tensor_rank(node.inputs[0])),
                indices = tensor_rank(node.inputs[1]);
  if (axis < along) return {axis};
  return axis < along + indices ? Ints{no_axis, axis - along} : Ints{axis - indices + 1};
}

/// Empty if it is not parallel. Operands that are left off the end are read whole.
Ints leading_axes(const Node& node, int64_t axis) {
  using enum Op;
  if (has(node.op, Trait::Elementwise)) return broadcast_axes(node, axis);
  const int64_t rank = tensor_rank(node.inputs[0]);
  const bool is_last = axis == tensor_rank(node.output()) - 1;
  const auto only_if = [](bool condition, Ints axes) { return condition ? std::move(axes) : Ints(); };
  const auto named_axes = [&] { return resolve_axes(constant_ints(*node.inputs[1]).value(), rank); };
  if (has(node.op, Trait::Reduces) || node.op == ArgMax || node.op == ArgMin) {
    return node.attributes[attr::keep_dims] ? only_if(!contains(named_axes(), axis), {axis})
                                            : Ints{other_axes(named_axes(), rank)[axis]};
  }
  switch (node.op) {
    case BatchMatMul: return matmul_axes(node, axis);
    case FullyConnected:
      if (is_last) return {no_axis, 0, 0};
      return only_if(
          rank == tensor_rank(node.output()) && node.inputs[0]->type.shape[axis] == node.output()->type.shape[axis],
          {axis});
    case Conv2D:
      return is_last ? only_if(!is_grouped_convolution(node.view()), {no_axis, 0, 0}) : only_if(axis == 0, {0});
    case DepthwiseConv2D:
      return is_last ? only_if(node.attributes[attr::depth_multiplier] == 1, {3, 3, 0}) : only_if(axis == 0, {0});
    case AveragePool2D:
    case MaxPool2D:
    case ResizeBilinear:
    case ResizeNearest: return only_if(axis == 0 || is_last, {axis});
    case InstanceNorm: return rank == 4 && is_last ? Ints{3, 0, 0} : only_if(axis == 0, {0});
    case Softmax:
    case LogSoftmax:
    case RmsNorm: return only_if(!is_last, {axis});
    case Cumsum:
    case Reverse: return only_if(!contains(named_axes(), axis), {axis});
    case Pad:
    case PadV2:
    case MirrorPad:
    case Tile: return only_if(node.inputs[0]->type.shape[axis] == node.output()->type.shape[axis], {axis});
    case Transpose: return {constant_ints(*node.inputs[1]).value()[axis]};
    case Concatenation:
      return only_if(axis != resolve_axis(node.attributes[attr::axis], rank), Ints(node.inputs.size(), axis));
    case Gather: return gather_axes(node, axis);
    default: return {};
  }
}

}  // namespace

std::optional<Ints> parallel_axes(const Node& node, int64_t axis) {
  Ints axes = leading_axes(node, axis);
  if (axes.empty()) return std::nullopt;
  axes.resize(node.inputs.size(), no_axis);
  return axes;
}

}  // namespace circlet
