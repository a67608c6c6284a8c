#pragma once

#include "passes/engine/pass.h"

namespace circlet {

/// A tensor has one name, so an output that is an input or another output under a new name gets a RESHAPE.
bool separate_outputs(Graph& graph, PassContext& context);

/// Makes each output that the target would overwrite a copy. No canonicalization may follow.
bool protect_outputs(Graph& graph, PassContext& context);

/// The same for the operands of IF and WHILE.
bool protect_arguments(Graph& graph, PassContext& context);

/// Makes onert infer at run time the shapes that it would get wrong beforehand (see target/deferred_shapes.h).
bool defer_shapes(Model& model, PassContext& context);

/// Orders the nodes by structure alone, so that a file does not depend on the way by which passes reached it.
bool order_nodes(Graph& graph, PassContext& context);
/// Takes another order if that lowers the peak of the activations' bytes.
bool order_for_memory(Graph& graph, PassContext& context);

}  // namespace circlet
