#pragma once

#include <string>
#include <vector>

#include "frontend/model_source.h"
#include "ir/types/axes.h"

namespace circlet {

/// The operators and tensors of all subgraphs just as a Circle file has them, in its order and in the schema's words.
struct CircleListing {
  struct Operator {
    /// "ADD", or "CUSTOM(code)".
    std::string name;
    int32_t version;
    /// For CONV_2D and DEPTHWISE_CONV_2D: "CONST", the operator that computes the weights, or "?".
    std::string weights_source = {};
  };
  struct Tensor {
    std::string name, type;
    /// With -1 for a dynamic dimension.
    Ints shape;
    bool is_constant;
  };
  std::vector<Operator> operators;
  std::vector<Tensor> tensors;
};

CircleListing list_circle(const ModelSource& source);

}  // namespace circlet
