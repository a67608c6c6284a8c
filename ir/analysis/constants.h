#pragma once

// What is known of a tensor's elements before the model runs.

#include <optional>

#include "ir/graph.h"

namespace circlet {

/// The elements of an integer constant.
std::optional<Ints> constant_ints(const Value& value);
/// The element of a constant, not quantized, that has exactly one.
std::optional<double> constant_scalar(const Value& value);
/// The element of a constant, not quantized, in which all are equal.
std::optional<double> uniform_value(const Value& value);
/// The elements of a small integer tensor that is constant or computed from shapes.
std::optional<Shape> known_dims(const Value& value);
/// Follows shape arithmetic through one operator: what becomes `Value::symbolic` of its result.
std::optional<Shape> symbolic_result(const OpView& view, const Type& result);

/// A constant at or below it may mask a softmax. The mildest mask in common use is BERT's.
inline constexpr double mildest_mask = -1e4;

}  // namespace circlet
