#pragma once

#include <array>

#include "ir/ops/op.h"

namespace circlet {

/// How a convolution or a pool slides along one axis.
struct Window {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;

  /// The distance that one placement covers.
  int64_t reach() const { return (size - 1) * dilation + 1; }
  Dim placements(const Dim& input, Padding padding) const;
  /// What SAME adds before and after the input: an odd element goes after.
  std::array<int64_t, 2> pads(int64_t input, Padding padding) const;
  /// Whether VALID, after padding by so much, is known to have the placements of SAME.
  bool is_same(const Dim& input, int64_t before, int64_t after) const;
};

/// The windows along height and width of a convolution, a transposed one, or a pool.
std::array<Window, 2> windows_of(const OpView& view);

/// Whether its window is 3x3, with no stride and no dilation.
bool has_plain_3x3_window(const OpView& view);

/// Whether it is a CONV_2D whose filter spans only a part of the channels: each group of them has filters of its own.
bool is_grouped_convolution(const OpView& view);

}  // namespace circlet
