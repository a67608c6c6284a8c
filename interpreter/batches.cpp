#include "interpreter/batches.h"

#include "interpreter/reference/strided.h"

namespace circlet {

Ints batch_extents(const Ints& extents) { return {extents.begin(), extents.end() - 2}; }

std::vector<Factors> factors_of(const KernelCall& call, const Ints& rhs) {
  const Ints batch = batch_extents(call.result_extents());
  const auto strides = [&](const Ints& x) { return reference::broadcast_strides(batch_extents(x), std::ssize(batch)); };
  std::vector<Factors> factors;
  for (reference::Walk walk(batch, {strides(call.operand(0).extents()), strides(rhs)}); walk; walk.next()) {
    for (int64_t i = 0; i < walk.length(); ++i) factors.push_back({walk.at(0, i), walk.at(1, i), std::ssize(factors)});
  }
  return factors;
}

Tensor transposed_if(bool wanted, const KernelCall& call, const Tensor& matrices) {
  if (!wanted) return matrices;
  const Ints perm = move_axis(-1, -2, matrices.rank());
  Tensor result = call.allocate(matrices.dtype(), gathered(matrices.extents(), perm));
  reference::permute(matrices, matrices.extents(), perm, result);
  return result;
}

}  // namespace circlet
