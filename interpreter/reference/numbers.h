#pragma once

// The few types that kernels compute in, and arithmetic on them that is defined for every operand.

#include <cstdint>
#include <functional>
#include <type_traits>

#include "interpreter/kernel_call.h"

namespace circlet::reference {

/// Returns `work.operator()<T>()`, where T is the float type that holds `dtype` best.
template <class Work>
auto on_floats(DType dtype, Work&& work) {
  return is_float(dtype) && dtype != DType::F64 ? work.template operator()<float>()
                                                : work.template operator()<double>();
}

/// The same, but T holds every value of `dtype` exactly and has 64 bits.
template <class Work>
auto on_wide_numbers(DType dtype, Work&& work) {
  if (is_float(dtype)) return work.template operator()<double>();
  return dtype == DType::U64 ? work.template operator()<uint64_t>() : work.template operator()<int64_t>();
}

/// Floats stay narrow. Integers are widened, and wrap as they should when the result is narrowed again.
template <class Work>
auto on_numbers(DType dtype, Work&& work) {
  return is_float(dtype) ? on_floats(dtype, work) : on_wide_numbers(dtype, work);
}

/// An operation that wraps around on integers instead of overflowing.
template <class Operation>
struct Wrapping {
  template <class T>
  T operator()(T a, T b) const {
    using Ring = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
    return static_cast<T>(Operation()(static_cast<Ring>(a), static_cast<Ring>(b)));
  }
};

inline constexpr Wrapping<std::plus<>> plus;
inline constexpr Wrapping<std::minus<>> minus;
inline constexpr Wrapping<std::multiplies<>> times;

inline constexpr auto is_nan = [](auto x) { return x != x; };  // NOLINT(misc-redundant-expression)
inline constexpr auto is_negative = []<class T>(T x) { return std::less<T>()(x, 0); };
/// Both give NaN if either operand is NaN.
inline constexpr auto larger = []<class T>(T a, T b) { return a > b || is_nan(a) ? a : b; };
inline constexpr auto smaller = []<class T>(T a, T b) { return a < b || is_nan(a) ? a : b; };

/// Adds an optional operand along the last axis of `y`, in place.
template <class T>
Tensors with_bias(const KernelCall& call, size_t operand, const TypedTensor<T>& y) {
  if (!call.has(operand)) return {y};
  const TypedTensor<T> bias = call.read<T>(operand);
  for (T* row = y.data(); row != y.data() + y.size(); row += bias.size()) {
    std::transform(row, row + bias.size(), bias.data(), row, plus);
  }
  return {y};
}

/// y[rows, columns] = a[rows, depth] * transpose(b[columns, depth]), all row-major. T is one of these types.
template <class T>
void multiply_by_transposed(const T* a, const T* b, T* y, int64_t rows, int64_t columns, int64_t depth);

}  // namespace circlet::reference
