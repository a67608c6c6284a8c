#pragma once

#include "interpreter/execute.h"

namespace circlet {

/// The kernel of a random operator. Each call continues the sequence that the node's seeds start.
Kernel noise_kernel(const Attributes& seeds);

}  // namespace circlet
