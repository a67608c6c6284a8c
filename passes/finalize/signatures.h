#pragma once

// A signature of a Circle file may name a tensor inside a graph, which then has to survive all rewrites.

#include "ir/model.h"

namespace circlet {

/// Makes each such tensor a further output. Returns whether there is any.
bool pin_signature_tensors(Model& model);

/// Removes those outputs again, and gives their names to the tensors that now compute them.
bool unpin_signature_tensors(Model& model);

}  // namespace circlet
