#pragma once

#include "interpreter/fast/simd/simd.h"
#include "interpreter/fast/thread_pool.h"
#include "interpreter/kernel_call.h"
#include "ir/ops/window.h"

namespace circlet::fast {

/// Slides a window that keeps the channels apart, one line of the result at a time. Padding is never stored.
/// The lines of all images are numbered in a row, and a word need not be a float.
class WindowLines {
 public:
  struct Formula {
    WindowLoop loop;
    Clamp clamp = {};
    /// A pool has neither, and a convolution may lack the bias.
    const float *weights = nullptr, *bias = nullptr;
  };
  /// `images` are the extents of the input.
  WindowLines(const OpView& view, const Ints& images, const TypedTensor<float>& y, const Formula& formula);

  int64_t count() const { return result_[0] * result_[1]; }
  /// A range of the input's lines that covers those under a line's windows.
  std::pair<int64_t, int64_t> read_by(int64_t line) const;
  /// `x` holds the input from the line `first` on.
  void write(int64_t line, const float* x, int64_t first = 0) const;
  void write_all(const float* x, ThreadPool& threads) const;

 private:
  /// Neighbouring placements along one axis that have the same taps inside the input.
  struct Stretch {
    int64_t start, count;
    int64_t first_tap, taps;
    /// Of the first placement's first tap.
    int64_t position;
  };
  Stretch placement_at(int64_t index, size_t axis) const;

  Ints input_, result_;
  float* y_;
  Formula formula_;
  std::vector<float> zeros_;
  std::array<Window, 2> windows_;
  std::array<int64_t, 2> padding_before_ = {};
  /// If there is one, it takes the place of the formula's loop over each stretch.
  LineLoop whole_line_ = nullptr;
  std::vector<Stretch> stretches_;
};

}  // namespace circlet::fast
