#pragma once

// How Resize samples one axis. Lengths and coordinates are float32 formulas, as in ONNX Runtime: the builder folds them
// where the dimensions are static, and the graph computes them where they are not.

#include <string_view>

#include "ir/build/op_builders.h"

namespace circlet::from_onnx {

/// One axis that is resized. Each Expr is a vector of one element.
struct ResizedAxis {
  int64_t axis = 0;
  /// The dimension of the result, as int32.
  Expr size = {};
  Expr from = {}, to = {}, scale = {};
  /// The part of the axis, from 0 to 1, that tf_crop_and_resize takes.
  Expr start = {}, end = {};
  /// Whether `to` is known to be `from * scale` without rounding.
  bool is_exact = false;

  /// 0, 1, 2... along the result.
  Expr steps() const;
};

/// The attributes of Resize, whose defaults here match the opsets that lack them.
struct Resampling {
  std::string_view mode = "nearest", transformation = "asymmetric", rounding = "legacy";
  float cubic_coefficient = 0, extrapolation = 0;
  bool antialias = false, exclude_outside = false;

  bool crops() const { return transformation == "tf_crop_and_resize"; }
  /// Where each element of the result lies on the axis of the input.
  Expr coordinates(const ResizedAxis& resized) const;
  /// The index that nearest mode takes for each.
  Expr nearest(const ResizedAxis& resized) const;
  /// Resizes that axis of x by GATHERs and weights.
  Expr along(Expr x, const ResizedAxis& resized) const;
};

}  // namespace circlet::from_onnx
