#pragma once

#include <cstdint>

namespace circlet::reference {

/// y[rows, columns] = a[rows, depth] * transpose(b[columns, depth]), all row-major. T is a type of numbers.h.
template <class T>
void multiply_by_transposed(const T* a, const T* b, T* y, int64_t rows, int64_t columns, int64_t depth);

}  // namespace circlet::reference
