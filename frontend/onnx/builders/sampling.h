#pragma once

// Reading a tensor between its elements and beyond its borders. Element i of an axis lies at coordinate i.

#include <vector>

#include "ir/build/op_builders.h"

namespace circlet::from_onnx {

Expr lies_within(Expr at, Expr size);
/// The int32 index that is closest to the whole number `at`.
Expr index_within(Expr at, Expr size);
/// The element that an axis which is mirrored without end has at the whole number `at`.
Expr reflected(Expr at, Expr size, MirrorMode mode);

/// The weight of an element at that distance.
Expr linear_weight(Expr distance);
/// The same in cubic convolution, with Keys's coefficient a.
Expr cubic_weight(Expr distance, float a);

struct Sampling {
  enum class Kernel : uint8_t { Nearest, Linear, Cubic };
  enum class Outside : uint8_t { Zeros, Border, Reflect, Symmetric };

  Kernel kernel = Kernel::Linear;
  Outside outside = Outside::Zeros;
};

/// Reads a channels-last image at points, which have a coordinate [N,...] for each spatial axis. Returns [N,...,C].
Expr sample(Expr image, const std::vector<Expr>& coordinates, const Sampling& how);

}  // namespace circlet::from_onnx
