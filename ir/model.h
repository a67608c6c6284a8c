#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"
#include "support/file_format.h"

namespace circlet {

struct Metadata {
  std::string name;
  std::string bytes;
};

/// Other names for the inputs and outputs of one graph, as Circle's SignatureDef gives them.
struct Signature {
  struct Port {
    std::string name;
    /// The position among the graph's inputs, or among its outputs.
    size_t position;
    /// Instead, for an output that is none of the graph's: the name of that tensor, which no other has.
    std::string inner_tensor = {};
  };
  std::string key;
  size_t graph = 0;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

/// What a Circle file says of itself that means nothing to the IR. It goes back out unchanged.
struct FileMetadata {
  struct GraphMetadata {
    bool channels_first = false;
    int32_t debug_metadata = -1;
  };
  /// Circle or TFLite. backend/format.h changes it.
  Format format = Format::Circle;
  uint32_t version = 0;
  std::vector<std::string> unnamed_metadata = {};
  std::vector<GraphMetadata> graphs = {};
};

struct Model {
  /// The first is the main graph. IF and WHILE name the others by position.
  std::vector<Graph> graphs = {};
  std::string description = {};
  std::vector<Metadata> metadata = {};
  std::vector<Signature> signatures = {};
  FileMetadata file_metadata = {};
  /// Whether its float32 weights were widened from a source that stores float16.
  bool had_half_weights = false;

  Graph& main() { return graphs.at(0); }
  const Graph& main() const { return graphs.at(0); }

  /// Copies the structure and shares the constants.
  Model clone() const {
    Model copy{{}, description, metadata, signatures, file_metadata, had_half_weights};
    for (const Graph& graph : graphs) copy.graphs.push_back(graph.clone());
    return copy;
  }
};

}  // namespace circlet
