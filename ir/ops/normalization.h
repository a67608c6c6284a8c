#pragma once

#include <string>

#include "ir/ops/op.h"

namespace circlet {

enum class NormKind : uint8_t { Layer, Rms, Instance, Group, MeanVariance };

/// y = d / sqrt(mean(d^2) + epsilon), where d = x - mean(x) if centred and x otherwise.
/// Every normalization is a case of it. NORM then applies its optional operands: y * scale + shift.
struct Normalization {
  /// The axes that the means run over, sorted and not negative.
  Ints axes = {};
  float epsilon = 0;
  bool centred = true;
  /// The divisor is sqrt(mean(d^2)) + epsilon instead.
  bool epsilon_outside = false;
  /// Above 1, `channel_axis` (one of `axes`) is cut into this many runs, each with statistics of its own.
  int64_t groups = 1;
  int64_t channel_axis = 0;

  /// As attributes of NORM.
  Attributes attributes() const;
  bool is_over_trailing_axes(int64_t rank) const;
  bool operator==(const Normalization&) const = default;
};

/// What any operator with the trait Normalizes computes. Throws if its attributes are invalid.
Normalization normalization_of(const OpView& view);
/// The shape in which its scale or shift (operand 1 or 2) broadcasts against its input.
Shape parameter_shape(const OpView& view, size_t operand);
std::string to_string(NormKind kind);

}  // namespace circlet

template <>
struct fmt::formatter<circlet::NormKind> : circlet::FormatsAsText {};
