#pragma once

// How many cycles an operator takes on a target. docs/target-files.md explains each number.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace circlet {

struct OperatorCost {
  /// In 8 bits, and the larger product counts. The elements are those of its largest tensor that is no constant.
  double per_multiply_add = 0, per_element = 0;
  /// Stands for `per_element` in a reduction along the last axis.
  std::optional<double> along_last_axis = {};
  /// How many times as long it takes on wider data.
  double wide = 1;
};

struct CostModel {
  std::string accelerator;
  std::map<Op, OperatorCost> operators = {};
  OperatorCost others = {};
  double per_operator = 0;
  /// The last axis of each tensor counts as a multiple of this.
  int64_t channels = 1;
  /// And the rows of a FULLY_CONNECTED, or the pixels of a convolution of one line, as a multiple of this.
  int64_t pixels = 1;
  /// And the taps of a CONV_2D that has several, as a multiple of this.
  int64_t taps = 1;

  /// To read or write the slow memory, which holds the weights and what the fast one has no room for.
  double per_byte = 0;
  /// Whether it also holds the inputs and outputs.
  bool has_slow_ports = false;
  int64_t fast_bytes = element_limit;
  /// A convolution of an input fetches so much for each tap at each pixel.
  int64_t burst_bytes = 1;
  /// A layer reads its input once for so many channels of its result.
  int64_t channels_per_pass = element_limit;
  /// A convolution with a longer stride reads its weights anew for each pixel.
  int64_t max_stride = element_limit;

  /// A float tensor counts as one of `dtype`, and float weights as 8 bits.
  double cycles(const Node& node, DType dtype = DType::F32) const;
  /// Several tensors are live at once, and the weights need a buffer, so one may take only a part of the fast memory.
  int64_t largest_fast_tensor() const { return fast_bytes / 4; }
};

/// For a target that states no costs: each multiply-add counts, and twice in 16 bits, while all else counts little.
CostModel nominal_costs();

struct CycleEstimate {
  std::string accelerator;
  double total = 0;
  /// By the name of an operator, the dearest first.
  std::vector<std::pair<std::string, double>> operators = {};
};

struct Target;

/// For one run of the main graph, without what falls to the CPU. Empty if the target states no costs, or if nothing is
/// quantized.
std::optional<CycleEstimate> estimate_cycles(const Target& target, const Graph& graph);

}  // namespace circlet
