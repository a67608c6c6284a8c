#pragma once

// Rules that only ONE's flags ask for: whether they are a gain depends on the destination.

#include "passes/engine/rule.h"

namespace circlet {

/// TensorFlow's custom operators as builtins, and encoded constants as plain ones.
Rules resolving_rules();
/// Move a RESHAPE, a TRANSPOSE or a scale past its neighbour, so that another rule can take it.
Rules moving_rules();
/// Say the same with other operators.
Rules respelling_rules();

}  // namespace circlet
