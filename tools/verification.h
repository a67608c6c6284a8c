#pragma once

// What --verify does.

#include "interpreter/compare/examination.h"
#include "passes/engine/pass.h"

namespace circlet {

/// Runs passes on a model, and shows each change to the observer. It does the same on every call.
using Rewriting = std::function<void(Model&, const PassObserver&)>;

/// Rewrites `model`, and returns the examination that found it equal to what it was.
/// Throws if the two cannot be compared, or if they differ: then it names the pass at fault and where they part.
Examination rewrite_verified(Model& model, const Rewriting& rewrite, const CompareOptions& options = {});

}  // namespace circlet
