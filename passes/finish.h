#pragma once

#include "passes/engine/pass.h"

namespace circlet {

/// A tensor has one name, so an output that is an input or another output under a new name gets a RESHAPE.
Pass separate_outputs();

/// Orders the nodes by structure alone, so that a file does not depend on the way by which passes reached it.
Pass order_nodes();

}  // namespace circlet
