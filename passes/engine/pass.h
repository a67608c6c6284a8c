#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/model.h"
#include "passes/engine/journal.h"

namespace circlet {

struct Pass {
  std::string name;
  /// Returns whether it changed the graph.
  std::function<bool(Graph&, Journal&)> run;
};

/// Passes that are repeated, in order, until none changes anything.
using Stage = std::vector<Pass>;

/// Called after each pass that changed the model.
using PassObserver = std::function<void(const Pass&, const Model&)>;

/// Runs each stage on every graph, and verifies a graph whenever a pass has changed it.
Journal run_stages(const std::vector<Stage>& stages, Model& model, const PassObserver& observer = {});

}  // namespace circlet
