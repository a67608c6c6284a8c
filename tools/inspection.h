#pragma once

// What circle-inspect says of a model.

#include <string>
#include <vector>

#include "ir/normalization.h"
#include "tools/census.h"

namespace circlet {

struct Inspection {
  struct Port {
    std::string name;
    Type type;
  };
  struct Norms {
    NormKind kind;
    /// The operator that each is, or "primitives" if they are spelled out.
    std::string form;
    int64_t count;
  };
  std::vector<Port> inputs, outputs;
  /// With the main graph.
  int64_t graphs = 0;
  Census census;
  std::vector<Norms> norms;
};

Inspection inspect(const Model& model);

std::string inspection_text(const Inspection& inspection);
/// One JSON object, whose keys docs/inspection.md lists.
std::string inspection_json(const Inspection& inspection);
/// The result of `--check` as one JSON object.
std::string check_json(const std::string& target, const std::vector<std::string>& obstacles);

}  // namespace circlet
