// Operators that run along axes. They add up in 64 bits, so that a long sum loses nothing.
#include <cmath>
#include <limits>

#include "interpreter/reference/kernels.h"
#include "interpreter/reference/numbers.h"
#include "interpreter/reference/strided.h"

namespace circlet::reference {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// `identity` is saturated to the operand's type.
template <class Combine>
Tensor reduce(const KernelCall& call, double identity, Combine combine) {
  const Tensor& operand = call.operand(0);
  const Ints kept = Shape(operand.extents()).with(call.operand(1).to_ints(), 1).extents();
  return on_wide_numbers(operand.dtype(), [&]<class T>() -> Tensor {
    const TypedTensor<T> x(operand);
    TypedTensor<T> y(Tensor::filled(operand.dtype(), call.result_extents(), identity));
    for_each_element(x.extents(), broadcast_strides(kept, x.rank()),
                     [&](int64_t i, int64_t j) { y[j] = combine(y[j], x[i]); });
    return y;
  });
}

/// Calls `visit(line, start)` for each line along the middle axis, whose elements lie `inner` apart.
template <class Visit>
void for_each_line(const AroundAxis& around, Visit visit) {
  for (int64_t line = 0; line < around.outer * around.inner; ++line) {
    visit(line, line / around.inner * around.length * around.inner + line % around.inner);
  }
}

/// A strict order in which NaN comes first, as it wins a maximum and a minimum.
template <class T>
bool beats(T a, T b, bool largest) {
  return !is_nan(b) && (is_nan(a) || (largest ? a > b : a < b));
}

/// Softmax or its logarithm.
Tensors exponentiate_rows(const KernelCall& call, float beta, bool logarithm) {
  return on_floats(call.operand(0).dtype(), [&]<class T>() -> Tensors {
    const TypedTensor<T> x = call.read<T>(0), y = call.make<T>();
    const int64_t length = x.extents().back();
    for (int64_t start = 0; start < x.size(); start += length) {
      const T* const row = &x[start];
      const T peak = beta < 0 ? *std::min_element(row, row + length) : *std::max_element(row, row + length);
      double total = 0;
      for (int64_t i = start; i < start + length; ++i) total += y[i] = std::exp(beta * (x[i] - peak));
      const double log_total = std::log(total);
      for (int64_t i = start; i < start + length; ++i) y[i] = logarithm ? x[i] - peak - log_total : y[i] / total;
    }
    return {y};
  });
}

}  // namespace

Tensors sum(const KernelCall& call) { return {reduce(call, 0, plus)}; }
Tensors reduce_prod(const KernelCall& call) { return {reduce(call, 1, times)}; }
Tensors reduce_min(const KernelCall& call) { return {reduce(call, infinity, smaller)}; }

Tensors reduce_max(const KernelCall& call) {
  return {reduce(call, call.operand(0).dtype() == DType::Bool ? 0 : -infinity, larger)};
}

Tensors mean(const KernelCall& call) {
  const Tensor sums = reduce(call, 0, plus);
  const int64_t count = call.operand(0).size() / sums.size();
  require(count > 0 || is_float(sums.dtype()), "it takes the mean of no integers");
  return on_wide_numbers(sums.dtype(), [&]<class T>() -> Tensors {
    for (T& element : sums.as<T>()) element /= static_cast<T>(count);
    return {sums};
  });
}

Tensors arg_extreme(const KernelCall& call) {
  const AroundAxis around(call.operand(0).extents(), call.axis(1, call.operand(0).rank()));
  return on_wide_numbers(call.operand(0).dtype(), [&]<class T>() -> Tensors {
    const TypedTensor<T> x = call.read<T>(0);
    const TypedTensor<int64_t> y = call.make<int64_t>();
    for_each_line(around, [&](int64_t line, int64_t start) {
      int64_t& best = y[line] = 0;
      for (int64_t i = 1; i < around.length; ++i) {
        if (beats(x[start + i * around.inner], x[start + best * around.inner], call.op == Op::ArgMax)) best = i;
      }
    });
    return {y};
  });
}

Tensors cumsum(const KernelCall& call) {
  const AroundAxis around(call.operand(0).extents(), call.axis(1, call.operand(0).rank()));
  const bool exclusive = call[attr::exclusive], backwards = call[attr::reverse];
  return on_wide_numbers(call.operand(0).dtype(), [&]<class T>() -> Tensors {
    const TypedTensor<T> x = call.read<T>(0), y = call.make<T>();
    for_each_line(around, [&](int64_t, int64_t start) {
      T total = 0;
      for (int64_t i = 0; i < around.length; ++i) {
        const int64_t at = start + (backwards ? around.length - 1 - i : i) * around.inner;
        const T before = total;
        total = plus(total, x[at]);
        y[at] = exclusive ? before : total;
      }
    });
    return {y};
  });
}

Tensors top_k(const KernelCall& call) {
  return on_wide_numbers(call.operand(0).dtype(), [&]<class T>() -> Tensors {
    const TypedTensor<T> x = call.read<T>(0), values = call.make<T>(0);
    const TypedTensor<int64_t> indices = call.make<int64_t>(1);
    const int64_t length = x.extents().back(), k = values.extents().back();
    for (int64_t row = 0; row < x.size() / length; ++row) {
      const T* const line = &x[row * length];
      Ints ranking = iota(0, length);
      std::partial_sort(ranking.begin(), ranking.begin() + k, ranking.end(), [&](int64_t a, int64_t b) {
        return a < b ? !beats(line[b], line[a], true) : beats(line[a], line[b], true);
      });
      for (int64_t i = 0; i < k; ++i) values[row * k + i] = line[indices[row * k + i] = ranking[i]];
    }
    return {values, indices};
  });
}

Tensors softmax(const KernelCall& call) { return exponentiate_rows(call, call[attr::beta], false); }
Tensors log_softmax(const KernelCall& call) { return exponentiate_rows(call, 1, true); }

}  // namespace circlet::reference
