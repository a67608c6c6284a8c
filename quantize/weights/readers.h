#pragma once

// Who reads the large constants of a model, in all of its graphs.

#include <map>
#include <string>
#include <vector>

#include "ir/model.h"

namespace circlet::quantizer {

/// One float32 constant, which layers and graphs may share.
struct SharedWeights {
  struct Reader {
    const Graph* graph;
    const Node* node;
    size_t operand;

    bool is_layer() const { return role_of(node->op, operand) == OperandRole::Weights; }
    /// Whether it takes whole rows of a matrix.
    bool is_lookup() const;
  };

  Constant constant;
  std::string name;
  std::vector<Reader> readers = {};
};

/// Those with at least so many elements, in the order of their first readers.
std::vector<SharedWeights> shared_weights(const std::vector<const Graph*>& graphs, int64_t min_elements);

}  // namespace circlet::quantizer
