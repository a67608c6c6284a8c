#pragma once

#include <string>

#include "ir/model.h"

namespace circlet {

enum class TextStyle : uint8_t {
  /// Values keep their names, and small constants show their elements.
  Named,
  /// The same with all elements and scales, so that `parse_model` gives the same model back.
  Complete,

};

/// The graph as text, one node a line:
///
///     input x: f32[1,3,16]
///     m = MEAN(x, [2], keep_dims=1): f32[1,3,1]
///     y = MUL(m, f32[16]{...}): f32[1,3,16]
///     output y
///
/// `2.0` is a float32 scalar, `2` an int32 one, `[2]` an int32 vector, and `_` an operand that is left out.
std::string to_text(const Graph& graph, TextStyle style = TextStyle::Named);
/// Each subgraph follows a line `graph`.
std::string to_text(const Model& model, TextStyle style = TextStyle::Named);
/// A name as it is if it is one plain word, and otherwise as `quote` gives it.
std::string name_text(const std::string& name);
/// `axis=1, keep_dims=1`.
std::string to_text(const Attributes& attributes);

}  // namespace circlet
