#pragma once

#include <string_view>

#include "ir/model.h"

namespace circlet {

/// Reads the text form of ir/text.h. Result types may be left out, `f32[4,4]{...}` is filled with seeded
/// random numbers, `w = f32[4]{1,2,3,4}` names a constant, and `//` starts a comment. A line `graph` starts the
/// next subgraph. Nothing is folded.
Model parse_model(std::string_view text);

/// A tensor from its literal, such as `f32[2,2]{1,2,3,4}`.
Tensor parse_tensor(std::string_view text);

/// Seeded values from a normal distribution (small non-negative ones for integers).
Tensor random_tensor(DType dtype, const Ints& extents, uint32_t seed);

}  // namespace circlet
