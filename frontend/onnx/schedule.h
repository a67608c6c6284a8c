#pragma once

#include <string_view>
#include <unordered_set>
#include <vector>

#include "frontend/onnx/proto/source.h"

namespace circlet::from_onnx {

/// The part of a graph that its outputs need.
struct Schedule {
  /// Each after those that it reads from, and otherwise in the order of the file.
  std::vector<const SourceNode*> nodes;
  /// The tensors that these nodes or the outputs read.
  std::unordered_set<std::string_view> needed;
};

/// Throws on a cycle, and on a tensor that is defined twice.
Schedule schedule(const SourceGraph& graph);
/// Only the nodes of that schedule.
std::vector<const SourceNode*> needed_nodes(const SourceGraph& graph);

}  // namespace circlet::from_onnx
