#pragma once

#include <string_view>

#include "ir/model.h"

namespace circlet {

/// Reads the text form that printer.h writes, and verifies it. Nothing is folded. Errors name the line.
///
/// For text written by hand, result types may be left out, `w = f32[4]{1,2,3,4}` names a constant, and `//` starts a
/// comment. A constant whose elements are left out, as in `f32[4,4]{...}`, gets those of `random_tensor`.
Model parse_model(std::string_view text);

/// A tensor from its literal, such as `f32[2,2]{1,2,3,4}`.
Tensor parse_tensor(std::string_view text);

/// Seeded values from a normal distribution, or 0 and 1 for integers.
Tensor random_tensor(DType dtype, const Ints& extents, uint32_t seed);

}  // namespace circlet
