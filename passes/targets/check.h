#pragma once

#include "passes/targets/target.h"

namespace circlet {

/// All that keeps a model from running on a target: its `objections`, and the normalizations and CUSTOM operators
/// that may be written for it on request although it has no kernel for them.
std::vector<std::string> obstacles_to_running(const Target& target, const Model& model);

}  // namespace circlet
