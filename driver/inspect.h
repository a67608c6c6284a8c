#pragma once

// What circle-inspect says of a model.

#include <string>
#include <vector>

#include "driver/options.h"
#include "frontend/listing.h"
#include "frontend/model_source.h"
#include "ir/analysis/statistics.h"
#include "ir/ops/normalization.h"
#include "target/cost.h"

namespace circlet::driver {

struct Inspection {
  struct Port {
    std::string name;
    Type type;
  };
  struct Norms {
    NormKind kind;
    /// The operator that each is, or "primitives" if they are decomposed.
    std::string form;
    int64_t count;
  };
  std::vector<Port> inputs, outputs;
  /// With the main graph.
  int64_t graphs = 0;
  ModelStatistics statistics;
  std::vector<Norms> norms;
  /// With --target.
  std::optional<CycleEstimate> cycles = {};
};

/// It holds the one member that the options ask for.
struct InspectResult {
  std::optional<Inspection> summary;
  /// With --graph.
  std::optional<Model> model;
  /// With --check: all that keeps the target from running the model.
  std::vector<std::string> blockers;
  /// With the flags of ONE's circle-inspect.
  std::optional<CircleListing> listing;
};

InspectResult inspect(const ModelSource& source, const InspectOptions& options = {}, const Host& host = {});

}  // namespace circlet::driver
