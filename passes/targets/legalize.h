#pragma once

#include "passes/engine/pass.h"
#include "passes/targets/target.h"

namespace circlet {

/// Rewrites what `target` objects to, as far as there is an exact remedy. `require_legal` names what is left.
/// Without `cleans_up`, a node that the target takes stays as it is.
Stage legalize(const Target& target, bool cleans_up);

/// For a legal graph with its activations fused, which stays so.
Stage use_fast_forms(const Target& target);

/// Makes each output that the target would overwrite a copy. No clean-up may follow.
Pass protect_outputs(const Target& target);

}  // namespace circlet
