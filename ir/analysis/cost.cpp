#include "ir/analysis/cost.h"

#include "ir/graph.h"

namespace circlet {
namespace {

double nominal_elements(const Shape& shape) {
  double elements = 1;
  for (const Dim& dim : shape) elements *= static_cast<double>(nominal_bytes({DType::U8, {dim}}));
  return elements;
}

const Shape& operand_shape(const OpView& view, size_t operand) {
  require(operand < view.inputs.size() && view.inputs[operand], "an operand is missing");
  return view.inputs[operand]->type.shape;
}

}  // namespace

Shape multiply_add_loops(const OpView& view, const Shape& result) {
  if (const OperandSpec* spec = weights_spec(view.op)) {
    // Each element of the result gathers from one channel's weights. Transposed, each one of the input scatters.
    const bool scatters = view.op == Op::TransposeConv;
    const Shape& weights = operand_shape(view, weights_operand(view.op));
    const int64_t channel_axis = resolve_axis(scatters ? spec->input_axis : spec->output_axis, weights.rank());
    return concatenated(scatters ? operand_shape(view, input_operand(view.op)) : result,
                        weights.with({channel_axis}, 1));
  }
  if (view.op != Op::BatchMatMul) return Ints{0};
  // Adjoint or not, one dimension of the left matrix is the result's height, and the other is summed over.
  const Shape& left = operand_shape(view, 0);
  const bool rows_first = left[resolve_axis(-2, left.rank())] == result[resolve_axis(-2, result.rank())];
  return concatenated(result, {left[left.rank() - (rows_first ? 1 : 2)]});
}

double nominal_multiply_adds(const Node& node) {
  return node.is_pure() ? nominal_elements(multiply_add_loops(node.view(), node.output()->type.shape)) : 0;
}

double nominal_work(const OpView& view, const std::vector<Type>& results) {
  const Shape window{view.attributes[attr::filter_height], view.attributes[attr::filter_width]};
  double work = 0;
  for (const Type& result : results) {
    work += std::max(nominal_elements(multiply_add_loops(view, result.shape)),
                     nominal_elements(result.shape) * std::max(nominal_elements(window), 1.0));
  }
  if (has(view.op, Trait::MovesData)) return work;
  for (const Value* input : view.inputs) work += input ? nominal_elements(input->type.shape) : 0;
  return work;
}

}  // namespace circlet
