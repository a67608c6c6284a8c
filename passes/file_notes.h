#pragma once

// What a file says about its graphs has to stay true while they are rewritten.

#include <functional>

#include "ir/model.h"

namespace circlet {

/// Calls `rewrite`, during which each inner tensor that a signature names is an output, so that it survives.
void keeping_named_tensors(Model& model, const std::function<void()>& rewrite);

/// Calls `rewrite`, and drops ONE's execution plan if the graph that it was made for is no more.
void dropping_stale_plan(Model& model, const std::function<void()>& rewrite);

}  // namespace circlet
