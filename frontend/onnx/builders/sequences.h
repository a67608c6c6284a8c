// Circle has no sequences. One whose length is known at compile time is a list of tensors, and the Expr that stands for
// it must never reach a node.
#pragma once

#include "frontend/onnx/scope.h"

namespace circlet::from_onnx {

Expr make_sequence(Import& import, std::vector<Expr> items);
/// Throws Unsupported if the items depend on the data.
const std::vector<Expr>& items_of(const Import& import, Expr sequence);

void require_no_sequence(const Import& import, const std::vector<Expr>& values);
/// Throws Unsupported if a node of the graph still reads one.
void require_sequences_resolved(const Import& import);

}  // namespace circlet::from_onnx
