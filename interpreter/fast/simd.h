#pragma once

// The inner loops of the fast kernels. They take pointers and lengths, and are compiled for each instruction set.

#include <cstdint>
#include <functional>
#include <string_view>

namespace circlet::fast {

/// Rows of floats that lie `stride` apart. With a stride of 0, all rows are the same.
template <class T>
struct Rows {
  T* data;
  int64_t stride;

  T* operator[](int64_t row) const { return data + row * stride; }
  Rows from(int64_t row, int64_t column = 0) const { return {(*this)[row] + column, stride}; }
};

/// y = normalized(x) * scale + shift, row by row.
struct NormTask {
  Rows<const float> x, scale, shift;
  Rows<float> y;
  int64_t rows, length;
  float epsilon;
  bool centred;
};

/// y[rows, panel_width] = start + a[rows, depth] * panel[depth, panel_width]. `start` may be `y`.
struct PanelTask {
  Rows<const float> a, start;
  const float* panel;
  Rows<float> y;
  int64_t rows, depth;
};

inline constexpr int64_t widest_panel = 32;

struct Simd {
  void (*normalize_rows)(const NormTask&);
  void (*multiply_panel)(const PanelTask&);
  int64_t panel_width;
};

/// The loops for the best instruction set that this machine has.
Simd simd();

/// Calls `work(name)` for each instruction set that this machine has, while `simd` takes it for the best.
void for_each_instruction_set(const std::function<void(std::string_view)>& work);

}  // namespace circlet::fast
