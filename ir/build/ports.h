#pragma once

// Changes to the inputs and outputs of a graph, which keep what lies between them.

#include <functional>

#include "ir/build/builder.h"

namespace circlet {

enum class PortKind : uint8_t { Input, Output };

std::vector<Output> ports_of(const Graph& graph, PortKind kind);

/// The port becomes `convert` of its old self. `restore` must undo that, and each must add one node.
void convert_port(Graph& graph, PortKind kind, size_t position, const std::function<Expr(Expr)>& convert,
                  const std::function<Expr(Expr)>& restore);

void cast_port(Graph& graph, PortKind kind, size_t position, DType dtype);

/// Where a port is int32 in one graph and int64 in the other, makes it int64 in both, so that they can be compared.
/// Likewise, an input that has the scale 1 in only one of them loses it. Ports pair up by name, or else by position.
void widen_ports_alike(Graph& a, Graph& b);

}  // namespace circlet
