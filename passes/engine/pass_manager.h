#pragma once

#include <string_view>
#include <vector>

#include "passes/engine/pass.h"

namespace circlet {

/// Passes that run in order.
struct Stage {
  enum class Repeat : uint8_t { ToFixedPoint, Once };
  std::vector<Pass> passes;
  Repeat repeat = Repeat::ToFixedPoint;
  /// If it is set, the graph passes skip each graph for which it is false.
  bool (*applies_to)(const Graph&) = nullptr;
};

/// The model is valid between two phases, and a caller may run or inspect it there.
struct Phase {
  std::string_view name;
  std::vector<Stage> stages;
};

/// Called after each pass that changed the model.
using PassObserver = std::function<void(const Phase&, const Pass&, const Model&)>;

/// Runs the stages, and verifies each graph that a pass has changed. Throws InternalError, naming the rules at work,
/// if a stage does not converge.
void run_phase(const Phase& phase, Model& model, PassContext& context, const PassObserver& observer = {});

}  // namespace circlet
