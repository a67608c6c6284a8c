#pragma once

// What convolutions and pools share: their window attributes, and Circle's image layout.

#include <vector>

#include "frontend/onnx/call.h"
#include "ir/ops/window.h"

namespace circlet::from_onnx {

/// How a kernel slides along one axis, which is first padded by `before` and `after`.
struct Slide {
  Window window = {};
  int64_t before = 0, after = 0;
};

/// How a kernel slides over the spatial axes.
struct Sliding {
  std::vector<Slide> axes;
  /// Under SAME, no axis has pads of its own.
  Padding padding = Padding::Valid;

  /// As VALID, with explicit pads for the channels-first x. Throws Unsupported if they depend on a dynamic dimension.
  Sliding with_explicit_pads(Expr x) const;
  /// Pads the spatial axes of x, which start at `first_axis`.
  Expr padded(Expr x, int64_t first_axis, double value = 0) const;
  /// Along the last two axes. A 1-D operator is a 2-D one on an image of height 1.
  Sliding planar() const;
  /// The padding, strides and dilations, as attributes of a 2-D operator.
  Attributes attributes() const;
};

enum class AutoPad : uint8_t { None, SameUpper, SameLower };

/// Reads strides, dilations and pads, for the channels-first x and a kernel of these sizes.
Sliding read_windows(Call& call, Expr x, const Ints& kernel);
AutoPad read_auto_pad(Call& call);
/// Reads both, and applies auto_pad as convolutions and pools do.
Sliding read_sliding(Call& call, Expr x, const Ints& kernel);

/// The axes of a channels-first tensor after its channels.
Ints spatial_axes(Expr x);
Expr channels_last(Expr x);
Expr channels_first(Expr x);
/// Moves the channels last, and takes [N,C,L] to [N,1,L,C]. It does the same for a filter.
Expr to_image(Expr x);
/// The inverse of `to_image`, for a result of that rank.
Expr from_image(Expr image, int64_t rank);

/// Crops each axis by its (before, after) pair in `cuts`. A negative amount crops nothing.
Expr cropped(Expr x, const Ints& cuts);
/// As `pad` with zeros, but a negative amount crops.
Expr pad_or_crop(Expr x, const Ints& amounts);
Expr pad_axis(Expr x, int64_t axis, int64_t before, int64_t after);
/// For each position in the window, what lies under it at all the placements along `axis`.
std::vector<Expr> taps(Expr x, int64_t axis, const Window& window);
/// Joins one term or more with a binary operator.
Expr combine(Op op, const std::vector<Expr>& terms);

/// The maximum number of window positions that are decomposed into separate operators.
inline constexpr int64_t max_taps = 4096;

}  // namespace circlet::from_onnx
