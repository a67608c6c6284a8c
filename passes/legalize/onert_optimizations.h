#pragma once

#include "passes/engine/rule.h"

namespace circlet {

/// Legal operators that onert's CPU back end computes much faster as others. Small ones stay as they are.
Rules onert_optimizations();

}  // namespace circlet
