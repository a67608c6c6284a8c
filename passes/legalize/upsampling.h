#pragma once

#include "passes/engine/rule.h"

namespace circlet {

/// A 3x3 convolution of doubled pixels becomes a 2x2 convolution of the pixels themselves, and a DEPTH_TO_SPACE.
Rule fuse_upsampling();

}  // namespace circlet
