#pragma once

#include <functional>
#include <map>
#include <string>

#include "ir/graph.h"
#include "target/target.h"

namespace circlet::quantizer {

struct Precision {
  DType dtype;
  /// For a layer: whether its weights are to have a single scale.
  bool is_per_tensor = false;
  /// For a layer of 16 bits with weights of 8: whether a second layer is to add what those lose.
  bool has_residual = false;

  bool operator==(const Precision&) const = default;
};

/// The type in which each operator is to compute.
struct Precisions {
  /// By the name of the first result. An operator that is not listed stays as it is.
  std::map<std::string, Precision> operators = {};
  /// What an operator may take instead if the target lacks it in its own type: this type of 8 bits, and perhaps int16.
  DType narrow = DType::I8;
  bool may_widen = false;
  /// That of a decoder's caches. Without it they get the widest type beside them.
  std::optional<DType> caches = {};

  DType widest() const { return may_widen ? DType::I16 : narrow; }
  bool lists(const Node* node) const { return node && node->is_pure() && operators.contains(node->output()->name); }
  /// It is float32 for null and for an operator that is not listed.
  DType of(const Node* node) const;
  void set(const Node& node, DType dtype) { operators[node.output()->name].dtype = dtype; }
};

/// Every float operator of the graph in `dtype`. With `mixes`, those that lack it in 8 bits may get 16.
Precisions uniform_precisions(const Graph& graph, DType dtype, const Target& target, bool mixes);

/// Lists the operators that rewrites have added. Each works for its readers, and so takes the widest of their types.
/// One that only moves elements is no wider than they are.
void inherit_precisions(const Graph& graph, Precisions& precisions);

/// The type in which the target takes an operator, or in which `decomposes` says that it can be decomposed: its own if
/// possible. Empty if there is none, and the operator stays float.
std::optional<DType> kernel_type(const Node& node, const Precisions& precisions, const Target& target,
                                 const std::function<bool(DType)>& decomposes = {});

}  // namespace circlet::quantizer
