#pragma once

// All that there is to say about the integer form of a model. --quantize, --weights and the import of QDQ models each
// decide on one, and materialize.h carries it out.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace circlet::quantizer {

/// How an operator gets one of its operands.
struct Encoding {
  /// Its element type and its quantization. The shape does not count.
  Type type = {};
  /// For a constant that is not simply rounded to nearest, or that the float operator does not have.
  std::optional<Constant> codes = {};
  /// Of the constant with those codes. Without one, it is named after the operator.
  std::string name = {};
};

struct OperatorPlan {
  /// The plan that leaves the node as it is.
  explicit OperatorPlan(const Node& node) {
    for (const Value* operand : node.inputs) operands.push_back({operand ? operand->type : Type()});
    for (const Value* result : node.outputs) results.push_back(result->type);
  }

  std::vector<Encoding> operands;
  std::vector<Type> results;
};

struct Plan {
  /// By the name of the first result. The other operators stay as they are.
  std::map<std::string, OperatorPlan> operators;
  /// The inputs and outputs that must pass through one particular type, by the name of the tensor.
  std::map<std::string, Type> ports;
};

}  // namespace circlet::quantizer
