#pragma once

// What circle-inspect says of a model.

#include <string>
#include <vector>

#include "driver/options.h"
#include "frontend/listing.h"
#include "frontend/model_source.h"
#include "ir/analysis/statistics.h"
#include "ir/build/ports.h"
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

/// What firmware must know of a file.
struct Embedding {
  std::string path;
  MappedFile file;
  std::vector<Inspection::Port> inputs, outputs;
  /// As in CircleListing.
  std::set<std::string> operators = {};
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
  /// With --c_header.
  std::optional<Embedding> embedding;
};

std::vector<Inspection::Port> described_ports(const Graph& graph, PortKind kind);

InspectResult inspect(const ModelSource& source, const InspectOptions& options = {}, const Host& host = {});

}  // namespace circlet::driver
