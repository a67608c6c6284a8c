// Matrix products.
#include "interpreter/reference/kernels.h"
#include "interpreter/reference/matrix.h"
#include "interpreter/reference/numbers.h"
#include "interpreter/reference/strided.h"

namespace circlet::reference {
namespace {

Tensor transposed_if(bool wanted, const Call& call, const Tensor& matrices) {
  if (!wanted) return matrices;
  const Ints order = move_axis(-1, -2, matrices.rank());
  Tensor result = call.allocate(matrices.dtype(), pick(matrices.extents(), order));
  permute(matrices, matrices.extents(), order, result);
  return result;
}

Ints batch_extents(const Tensor& matrices) { return {matrices.extents().begin(), matrices.extents().end() - 2}; }

}  // namespace

Tensors fully_connected(const Call& call) {
  return on_numbers(call.operand(0).dtype(), [&]<class T>() {
    const Array<T> x = call.read<T>(0), weights = call.read<T>(1), y = call.make<T>();
    const int64_t units = weights.extents()[0];
    multiply_by_transposed(x.data(), weights.data(), y.data(), y.size() / units, units, weights.extents()[1]);
    return with_bias(call, 2, y);
  });
}

Tensors batch_matmul(const Call& call) {
  const Tensor lhs = transposed_if(call[attr::adjoint_lhs], call, call.operand(0));
  const Tensor rhs = transposed_if(!call[attr::adjoint_rhs], call, call.operand(1));
  return on_numbers(lhs.dtype(), [&]<class T>() -> Tensors {
    const Array<T> a(lhs), b(rhs), y = call.make<T>();
    const int64_t batch_rank = y.rank() - 2;
    const int64_t rows = y.extents()[batch_rank], columns = y.extents().back(), depth = a.extents().back();
    const auto strides = [&](const Tensor& x) { return broadcast_strides(batch_extents(x), batch_rank); };
    T* result = y.data();
    for (Walk walk(batch_extents(y), {strides(a), strides(b)}); walk; walk.next()) {
      for (int64_t i = 0; i < walk.length(); ++i, result += rows * columns) {
        multiply_by_transposed(a.data() + walk.at(0, i) * rows * depth, b.data() + walk.at(1, i) * columns * depth,
                               result, rows, columns, depth);
      }
    }
    return {y};
  });
}

}  // namespace circlet::reference
