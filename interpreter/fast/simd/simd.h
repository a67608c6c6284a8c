#pragma once

// The inner loops of the fast kernels. They take pointers and lengths, and are compiled for each instruction set.

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <string_view>
#include <vector>

#include "interpreter/integer/fixed_point.h"
#include "ir/ops/op.h"
#include "ir/types/dtype.h"

namespace circlet::fast {

/// Rows of floats that lie `stride` apart. With a stride of 0, all rows are the same.
template <class T>
struct Rows {
  T* data;
  int64_t stride;

  T* operator[](int64_t row) const { return data + row * stride; }
  Rows from(int64_t row, int64_t column = 0) const { return {(*this)[row] + column, stride}; }
  operator Rows<const T>() const { return {data, stride}; }  // NOLINT(google-explicit-constructor)
};

inline constexpr float infinity = std::numeric_limits<float>::infinity();

/// A fused activation. It lets NaN through.
struct Clamp {
  float low = -infinity, high = infinity;

  bool operator==(const Clamp&) const = default;
};

/// y = f(x), which may be in place.
using MapLoop = void (*)(const float* x, float* y, int64_t length);

struct Operand {
  Rows<const float> rows;
  /// Whether each row is one element that stands for all.
  bool repeats = false;
};

/// y = clamp(f(a, b)). `y` may be `a`.
struct CombineTask {
  Operand a, b;
  Rows<float> y;
  int64_t rows, length;
  Clamp clamp = {};
};
using CombineLoop = void (*)(const CombineTask&);

/// y = normalized(x) * scale + shift, row by row. Each scale and shift serves `piece` elements.
struct NormTask {
  Rows<const float> x, scale, shift;
  Rows<float> y;
  int64_t rows, length, piece;
  float epsilon;
  bool centred;
  /// Whether x and y are too large to be in the near caches.
  bool is_far;
};

/// For each column of the contiguous rows of x, the sums of x - centre and of its square.
struct ColumnSumTask {
  const float *x, *centre;
  float *sums, *squares;
  int64_t rows, length;
};

/// y = (x - centre) * scale + shift on contiguous rows, with the three given for each column.
struct ColumnAffineTask {
  const float *x, *centre, *scale, *shift;
  float* y;
  int64_t rows, length;
};

/// Rows that are put together from runs of floats, as the patches of a convolution are.
struct Patches {
  const float* data;
  /// Where each row starts in `data`, and where each run starts in a row.
  std::span<const int64_t> rows, runs;
  int64_t run_length;

  Patches part(int64_t first, int64_t count) const { return {data, rows.subspan(first, count), runs, run_length}; }
};

/// What the 32 bits of a `float` in a matrix product hold. Copying and packing need not know. The sums and the bias of
/// integers are int32. The bytes of a quad are signed in the panel.
enum class Element : uint8_t { Float, Int16Pair, ByteQuad };

/// y[rows, columns] = clamp(a[rows, depth] * panel[depth, panel_width] + bias[panel_width]). Of integers, it stores
/// whole vectors.
struct PanelTask {
  Patches a;
  const float *panel, *bias;
  /// The panel to bring into the cache meanwhile.
  const float* next_panel;
  Rows<float> y;
  int64_t columns;
  Clamp clamp;
};
using PanelLoop = void (*)(const PanelTask&);

/// Neighbouring placements of a window that all have the same taps inside the image. Each gives one pixel of y.
struct WindowTask {
  /// Those along one axis, and how far they lie apart in x and in the weights.
  struct Taps {
    int64_t count, x_stride, weight_stride;
  };
  /// The first tap of each placement.
  Rows<const float> x;
  /// Those of the first tap. A pool reads neither.
  const float *weights, *bias;
  float* y;
  int64_t placements, channels;
  Taps down, across;
  Clamp clamp;
};
using WindowLoop = void (*)(const WindowTask&);

/// A whole line of a depthwise convolution, whose window is not dilated across.
struct LineTask {
  /// Here x has the pixels of the first line under the window, and `across` all taps.
  WindowTask window;
  int64_t pixels, left_padding;
};
using LineLoop = void (*)(const LineTask&);

/// Quantized elements of 8 or 16 bits.
struct Codes {
  DType dtype;
  std::byte* data;

  Codes from(int64_t index) const { return {dtype, data + (dtype == DType::I16 ? 2 : 1) * index}; }
};

/// How the sums of each column of a layer become codes of 8 bits. The arrays go on to the end of the last vector.
struct ColumnScales {
  /// Real factors, or else if there are none the parts of Multipliers.
  std::vector<double> factors;
  std::vector<int32_t> mantissas, exponents;
  /// Away from ties, either gives the nearest whole number to (|sum| + nudge) * rough factor, with the sum's sign.
  /// Empty if a Multiplier may overflow.
  std::vector<float> rough_factors, nudges;
  integer::Saturation saturate;
};

/// For the columns from `left` on, which is where `sums` and `y` begin. It reads whole vectors of sums.
struct RescaleTask {
  Rows<const int32_t> sums;
  Rows<std::byte> y;
  int64_t rows, left, columns;
};

/// y = f(a, b) on one row. An operand that repeats is one element that stands for all.
struct CodeTask {
  Codes a, b, y;
  bool a_repeats, b_repeats;
  int64_t length;
};

/// y[panel] = x[depth] * weights[depth, panel], for a panel of `block_panel_width` columns that is quantized in blocks.
struct BlockTask {
  const float* x;
  /// [words, panel]. Each holds the codes of neighbouring rows, the first in its lowest bits.
  const int32_t* words;
  /// [blocks, panel].
  const float* scales;
  float* y;
  int64_t blocks, block_size, bits;
};

/// Of at least one element. A NaN shows in one of the extremes.
struct Summary {
  float low, high;
  int64_t nonzeros;

  float magnitude() const { return std::max(-low, high); }
};

inline constexpr int64_t neighbours_in_a_group = 8;
inline constexpr int64_t block_panel_width = 32;
inline constexpr int64_t widest_vector = 16, widest_panel = 4 * widest_vector;

struct Simd {
  /// Both give null for an operator that has no loop.
  MapLoop (*map_loop)(Op op, bool approximate);
  CombineLoop (*combine_loop)(Op op);
  /// On contiguous rows, perhaps in place.
  void (*softmax_rows)(const float* x, float* y, int64_t rows, int64_t length);

  void (*copy_rows)(Operand x, Rows<float> y, int64_t rows, int64_t length);
  /// y[row][i] = x[i][row].
  void (*transpose_rows)(Rows<const float> x, Rows<float> y, int64_t rows, int64_t length);

  void (*normalize_rows)(const NormTask&);
  void (*sum_columns)(const ColumnSumTask&);
  void (*affine_columns)(const ColumnAffineTask&);
  double (*sum_row)(const float* x, int64_t length);
  void (*add_row)(const float* x, double* sums, int64_t length);

  Summary (*summarize)(const float* x, int64_t length);
  void (*extremes_of_groups)(const float* x, float* lows, float* highs, int64_t groups);
  /// Takes one more row into the statistics of each column.
  void (*observe_row)(const float* x, float* lows, float* highs, float* sums, float* squares, int64_t length);
  /// The sum of (x - y)^2, for one row of y.
  double (*squared_distance)(const float* x, Operand y, int64_t length);

  PanelLoop multiply_panel, multiply_pairs;
  /// Null if the processor has no instruction for it.
  PanelLoop multiply_quads;
  /// That of the bytes in its rows: U8 or I8.
  DType quad_type;
  int64_t panel_width;
  WindowLoop convolve_channels;
  /// Null for a window that is not common.
  LineLoop (*line_loop)(int64_t taps_across, int64_t stride);
  WindowLoop pool_maximum, pool_int8_maximum, pool_uint8_maximum;
  /// Winograd's transforms, from 6x6 pixels to 36 points and from those to 4x4 pixels. The second returns whether all
  /// sums were finite.
  void (*spread_tile)(const std::array<const float*, 36>& pixels, Rows<float> points, int64_t channels);
  bool (*collect_tile)(Rows<const float> points, const float* bias, Clamp clamp, const std::array<float*, 16>& pixels,
                       int64_t channels);
  /// The same in exact integers.
  void (*spread_integer_tile)(const std::array<const int16_t*, 36>& pixels, Rows<int16_t> points, int64_t channels);
  void (*collect_integer_tile)(Rows<const int32_t> points, const int32_t* bias, const std::array<int32_t*, 16>& pixels,
                               int64_t channels);

  /// y = x - zero_point.
  void (*widen_codes)(Codes x, int32_t zero_point, int16_t* y, int64_t length);
  /// y = x ^ bits.
  void (*flip_bytes)(const uint8_t* x, uint8_t bits, uint8_t* y, int64_t length);
  void (*rescale_sums)(const ColumnScales&, const RescaleTask&);
  void (*add_codes)(const integer::Addition&, const CodeTask&);
  void (*multiply_codes)(const integer::Multiplication&, const CodeTask&);
  void (*quantize)(const float* x, float scale, int32_t zero_point, Codes y, int64_t length);
  void (*dequantize)(Codes x, float scale, int32_t zero_point, float* y, int64_t length);
  void (*multiply_blocks)(const BlockTask&);
};

/// The loops for the best instruction set that this machine has.
const Simd& simd();

inline Summary summary_of(std::span<const float> x) { return simd().summarize(x.data(), std::ssize(x)); }
/// The sum of (x - centre)^2.
inline double sum_of_squares(std::span<const float> x, float centre = 0) {
  return simd().squared_distance(x.data(), {{&centre, 0}, true}, std::ssize(x));
}

/// Calls `work(name)` for each instruction set that this machine has, while `simd` takes it for the best.
void for_each_instruction_set(const std::function<void(std::string_view)>& work);

}  // namespace circlet::fast
