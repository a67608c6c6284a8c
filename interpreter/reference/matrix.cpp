// The one use of Eigen. Every product is brought to this form, since each other form takes seconds to compile.
#include <Eigen/Core>
#include <type_traits>

#include "interpreter/reference/numbers.h"

namespace circlet::reference {

template <class T>
void multiply_by_transposed(const T* a, const T* b, T* y, int64_t rows, int64_t columns, int64_t depth) {
  // Unsigned integers wrap around instead of overflowing.
  using Ring = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  using Matrix = Eigen::Matrix<Ring, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const Eigen::Map<const Matrix> left(reinterpret_cast<const Ring*>(a), rows, depth);
  const Eigen::Map<const Matrix> right(reinterpret_cast<const Ring*>(b), columns, depth);
  Eigen::Map<Matrix> result(reinterpret_cast<Ring*>(y), rows, columns);
  if constexpr (std::is_integral_v<T>) {
    result.noalias() = left.lazyProduct(right.transpose());
  } else {
    result.noalias() = left * right.transpose();
  }
}

template void multiply_by_transposed(const float*, const float*, float*, int64_t, int64_t, int64_t);
template void multiply_by_transposed(const double*, const double*, double*, int64_t, int64_t, int64_t);
template void multiply_by_transposed(const int64_t*, const int64_t*, int64_t*, int64_t, int64_t, int64_t);
template void multiply_by_transposed(const uint64_t*, const uint64_t*, uint64_t*, int64_t, int64_t, int64_t);

}  // namespace circlet::reference
