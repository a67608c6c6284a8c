#pragma once

#include <algorithm>
#include <array>

#include "interpreter/kernel_call.h"
#include "ir/ops/window.h"

namespace circlet {

/// Which pixels of a batch of images lie under each placement of a window. Both are numbered in row-major order.
class Sliding {
 public:
  /// `images` and `placements` are the extents of NHWC tensors.
  Sliding(const OpView& view, const Ints& images, const Ints& placements) {
    const std::array<Window, 2> windows = windows_of(view);
    const auto axis = [&](size_t i) {
      const int64_t before = windows[i].pads(images[i + 1], view.attributes[attr::padding])[0];
      return Axis{windows[i], images[i + 1], placements[i + 1], before};
    };
    down_ = axis(0);
    across_ = axis(1);
    placements_ = placements[0] * placements[1] * placements[2];
  }

  int64_t placements() const { return placements_; }
  /// The number of positions in the window.
  int64_t taps() const { return down_.window.size * across_.window.size; }

  /// Calls `visit(tap, pixel)` for each position of the window that is not on padding.
  template <class Visit>
  void for_each_tap(int64_t placement, Visit visit) const {
    const int64_t row = placement / across_.placements, image = row / down_.placements;
    const Inside ys = down_.inside(row % down_.placements), xs = across_.inside(placement % across_.placements);
    for (int64_t i = ys.first; i < ys.last; ++i) {
      const int64_t line = (image * down_.pixels + ys.origin + i * down_.window.dilation) * across_.pixels;
      for (int64_t j = xs.first; j < xs.last; ++j) {
        visit(i * across_.window.size + j, line + xs.origin + j * across_.window.dilation);
      }
    }
  }

 private:
  /// The taps from `first` up to but without `last` fall on the image. Tap 0 is at `origin`.
  struct Inside {
    int64_t origin, first, last;
  };
  struct Axis {
    Window window;
    int64_t pixels = 0, placements = 0, padding_before = 0;

    Inside inside(int64_t placement) const {
      const int64_t origin = placement * window.stride - padding_before;
      const auto taps_before = [&](int64_t pixel) {
        return std::clamp<int64_t>((pixel - origin + window.dilation - 1) / window.dilation, 0, window.size);
      };
      return {origin, taps_before(0), taps_before(pixels)};
    }
  };

  Axis down_, across_;
  int64_t placements_;
};

/// Room for the patches of as many placements as one matrix product should take: a row for each.
template <class T>
TypedTensor<T> patch_matrix(const KernelCall& call, const Sliding& sliding, int64_t patch_size) {
  constexpr int64_t max_elements = 1 << 20;
  const int64_t rows = std::min(sliding.placements(), max_elements / (patch_size + 1)) + 1;
  return TypedTensor<T>(call.allocate(dtype_of<T>(), {rows, patch_size}));
}

/// Turns a convolution into matrix products: calls `multiply(patches, first placement, rows)` until all are done.
template <class T, class Multiply>
void for_each_patch_matrix(const KernelCall& call, const Ints& result, Multiply multiply) {
  const TypedTensor<T> x = call.read<T>(0);
  const Sliding sliding(call, x.extents(), result);
  const int64_t channels = x.extents()[3], depth = sliding.taps() * channels;
  const TypedTensor<T> patches = patch_matrix<T>(call, sliding, depth);
  for (int64_t first = 0; first < sliding.placements(); first += patches.extents()[0]) {
    const int64_t rows = std::min(patches.extents()[0], sliding.placements() - first);
    std::fill_n(patches.data(), rows * depth, 0);
    for (int64_t row = 0; row < rows; ++row) {
      sliding.for_each_tap(first + row, [&](int64_t tap, int64_t pixel) {
        std::copy_n(x.data() + pixel * channels, channels, patches.data() + row * depth + tap * channels);
      });
    }
    multiply(patches.data(), first, rows);
  }
}

}  // namespace circlet
