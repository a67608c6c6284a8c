#pragma once

#include <map>
#include <set>

#include "ir/graph.h"

namespace circlet::quantizer {

/// The type in which each node is to compute.
struct PrecisionPlan {
  /// A node that is not listed stays as it is.
  std::map<const Node*, DType> types;
  /// The layers whose weights are to have a single scale.
  std::set<const Node*> coarse_layers = {};

  DType of(const Node* node) const { return types.contains(node) ? types.at(node) : DType::F32; }
};

}  // namespace circlet::quantizer
