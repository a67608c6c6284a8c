// Matrix products, and rotations.
#include "interpreter/batches.h"
#include "interpreter/evaluate.h"
#include "interpreter/reference/kernels.h"
#include "interpreter/reference/numbers.h"

namespace circlet::reference {

Tensors fully_connected(const KernelCall& call) {
  return on_numbers(call.operand(0).dtype(), [&]<class T>() {
    const TypedTensor<T> x = call.read<T>(0), weights = call.read<T>(1), y = call.make<T>();
    const int64_t units = weights.extents()[0];
    multiply_by_transposed(x.data(), weights.data(), y.data(), y.size() / units, units, weights.extents()[1]);
    return with_bias(call, 2, y);
  });
}

Tensors batch_matmul(const KernelCall& call) {
  const Tensor lhs = transposed_if(call[attr::adjoint_lhs], call, call.operand(0));
  const Tensor rhs = transposed_if(!call[attr::adjoint_rhs], call, call.operand(1));
  return on_numbers(lhs.dtype(), [&]<class T>() -> Tensors {
    const TypedTensor<T> a(lhs), b(rhs), y = call.make<T>();
    const int64_t rows = y.extents()[y.rank() - 2], columns = y.extents().back(), depth = a.extents().back();
    for (const Factors& each : factors_of(call, b.extents())) {
      multiply_by_transposed(a.data() + each.lhs * rows * depth, b.data() + each.rhs * columns * depth,
                             y.data() + each.result * rows * columns, rows, columns, depth);
    }
    return {y};
  });
}

Tensors attention(const KernelCall& call) {
  const auto apply = [](Op op, const Tensors& operands, const Attributes& attributes = {}) {
    return evaluate(op, operands, attributes)[0];
  };
  // The heads that share one of the right-hand side become rows of one matrix.
  const auto multiplied = [&](const Tensor& lhs, const Tensor& rhs, const Attributes& attributes) {
    Ints grouped = lhs.extents(), whole = grouped;
    if (const int64_t heads = lhs.rank() - 3; heads >= 0 && grouped[heads] != rhs.extents()[heads])
      grouped[heads + 1] *= std::exchange(grouped[heads], rhs.extents()[heads]) / rhs.extents()[heads];
    const Tensor result = apply(Op::BatchMatMul, {lhs.reshaped(grouped), rhs}, attributes);
    whole.back() = result.extents().back();
    return result.reshaped(whole);
  };
  Tensor scores = multiplied(call.operand(0), call.operand(1), call.attributes);
  scores = apply(Op::Mul, {scores, Tensor::filled(scores.dtype(), {}, call[attr::beta])});
  if (call.has(3)) scores = apply(Op::Add, {scores, call.operand(3)});
  return {multiplied(apply(Op::Softmax, {scores}, {attr::beta(1)}), call.operand(2), {})};
}

Tensors expanded_depthwise(const KernelCall& call) {
  const Tensors expanded =
      evaluate(Op::Conv2D, Tensors{call.operand(0), call.operand(3), call.operand(4)},
               {attr::stride_h(1), attr::stride_w(1), attr::activation(call[attr::inner_activation])});
  return evaluate(Op::DepthwiseConv2D, Tensors{expanded[0], call.operand(1), call.operand(2)},
                  call.attributes.with(attr::activation(Activation::None)));
}

Tensors rope(const KernelCall& call) {
  return on_floats(call.operand(0).dtype(), [&]<class T>() -> Tensors {
    const TypedTensor<T> x = call.read<T>(0), turned = call.make<T>();
    const int64_t half = x.extents().back() / 2;
    for (int64_t row = 0; row < x.size(); row += 2 * half) {
      for (int64_t i = row; i < row + half; ++i) turned[i] = -x[i + half], turned[i + half] = x[i];
    }
    const auto times = [](const Tensor& a, const Tensor& b) { return evaluate(Op::Mul, Tensors{a, b}, {})[0]; };
    return evaluate(Op::Add, Tensors{times(x, call.operand(2)), times(turned, call.operand(1))}, {});
  });
}

}  // namespace circlet::reference
