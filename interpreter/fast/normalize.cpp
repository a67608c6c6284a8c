// Normalizations, fused with their scale and shift.
#include "interpreter/fast/kernels.h"
#include "interpreter/fast/norm_operands.h"
#include "interpreter/reference/kernels.h"
#include "interpreter/reference/strided.h"

namespace circlet::fast {

NormOperands::NormOperands(const KernelCall& call, const Normalization& norm) : call(call), norm(norm) {
  const Tensor& x = call.operand(0);
  const auto given = [&](size_t operand) {
    return call.has(operand) ? parameter_shape(call, operand).widened(x.rank()).extents() : Ints(x.rank(), 1);
  };
  const std::array<Ints, 2> parameters{given(1), given(2)};
  const auto add = [&](int64_t axis, int64_t extent, bool is_normalized) {
    if (extent == 1) return;
    extents.push_back(extent);
    normalized.push_back(is_normalized);
    for (const size_t i : {0, 1}) own_extents_[i].push_back(parameters[i][axis] == 1 ? 1 : extent);
    varying.push_back(std::max(own_extents_[0].back(), own_extents_[1].back()));
  };
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t groups = axis == norm.channel_axis ? norm.groups : 1;
    add(axis, groups, false);
    add(axis, x.extents()[axis] / groups, contains(norm.axes, axis));
  }
}

TypedTensor<float> NormOperands::parameter(size_t index, const Ints& wanted) const {
  const Tensor given =
      call.has(index + 1) ? call.operand(index + 1) : Tensor::filled(DType::F32, {}, index == 0 ? 1 : 0);
  if (own_extents_[index] == wanted) return TypedTensor<float>(given);
  TypedTensor<float> repeated(call.allocate(DType::F32, wanted));
  if (given.size() == 1) {
    std::fill_n(repeated.data(), repeated.size(), given.as<float>()[0]);
  } else {
    reference::copy_block(wanted, {given, reference::broadcast_strides(own_extents_[index], std::ssize(wanted))},
                          {repeated});
  }
  return repeated;
}

std::optional<Prepared> normalize(const Node& node, ThreadPool& threads) {
  const Normalization norm = normalization_of(node.view());
  if (norm.epsilon_outside) return std::nullopt;
  const auto is_fixed = [](const Value* parameter) { return !parameter || parameter->constant; };
  const bool plans_once = node.inputs[0]->type.shape.is_static() && is_fixed(node.input(1)) && is_fixed(node.input(2));
  return Prepared{[=, &threads, planned = PlannedNorm()](const KernelCall& call) mutable -> Tensors {
    if (!planned || !plans_once) {
      const NormOperands operands(call, norm);
      planned = plan_rows(operands, threads);
      if (!planned) planned = plan_columns(operands, threads);
      if (!planned) return reference::run(call);
    }
    Tensors results{call.make()};
    planned(call.operand(0).as<float>().data(), results[0].as<float>().data());
    return results;
  }};
}

}  // namespace circlet::fast
