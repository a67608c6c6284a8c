#pragma once

// The choice among the forms of an operator, by the cycles that the target's file gives them.

#include "passes/engine/rule.h"

namespace circlet {

/// A form is chosen as late as it can be, when the most is known.
enum class FormStage : uint8_t {
  /// It changes a layer's weights or channels.
  BeforeCalibration,
  /// It adds tensors that need a range.
  BeforeRounding,
  /// It cuts a chain of operators, into which later forms put a RESHAPE or a SLICE.
  Tiling,
  /// It computes the same integers.
  AfterRounding,
};

/// The rules of that stage, each of which declines unless it saves cycles. None for a target that states no costs.
Rules cheaper_forms(const PassContext& context, FormStage stage);

/// By the id of a node: the cycles of its cheapest form, if the graph's floats become `dtype`.
std::vector<double> least_cycles(const Graph& graph, DType dtype, const Target& target);

}  // namespace circlet
