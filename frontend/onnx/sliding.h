#pragma once

// What convolutions and pools share: their window attributes, and Circle's image layout.

#include <vector>

#include "frontend/onnx/call.h"
#include "ir/window.h"

namespace circlet::from_onnx {

/// How a kernel slides over an [N,H,W,C] image. A 1-D operator is a 2-D one on an image of height 1.
struct Sliding {
  Window down, across;
  /// SAME where auto_pad says so. Otherwise VALID, after `pads`.
  Padding padding = Padding::Valid;
  /// (before, after) for each of the four axes, as `pad` takes them.
  Ints pads = Ints(8, 0);

  /// The padding, strides and dilations, as attributes of a convolution.
  Attributes attributes() const;
};

/// Reads strides, dilations, pads and auto_pad, for the channels-first x and a kernel of these sizes.
Sliding read_sliding(Call& call, Expr x, const Ints& kernel);

/// [N,C,H,W] as [N,H,W,C], and [N,C,L] as [N,1,L,C]. It does the same for a filter.
Expr to_image(Expr x);
/// The way back, to channels first at that rank.
Expr from_image(Expr image, int64_t rank);

}  // namespace circlet::from_onnx
