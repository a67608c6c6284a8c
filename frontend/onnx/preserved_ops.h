#pragma once

// The operators and functions that --keep_ops preserves, for a backend that has them.

#include <functional>
#include <vector>

#include "frontend/onnx/scope.h"

namespace circlet::from_onnx {

/// Whether the options name the operator of `node`, with its domain or without.
bool is_preserved(const SourceNode& node, const ImportOptions& options);

/// Adds `node` as one CUSTOM operator. `lower` builds what it stands for, of which only the types are taken.
std::vector<Expr> preserve_op(const SourceNode& node, Scope& scope, const std::function<std::vector<Expr>()>& lower);

}  // namespace circlet::from_onnx
