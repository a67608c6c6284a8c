#pragma once

// The figures of a model that a rewrite is judged by. docs/inspection.md defines each.

#include <array>
#include <map>
#include <string>

#include "ir/model.h"
#include "tools/count.h"

namespace circlet {

/// By name, how many operators all the graphs hold.
using OperatorCounts = std::map<std::string, int64_t>;

OperatorCounts operator_counts(const Model& model);
int64_t total_of(const OperatorCounts& counts);

struct Census {
  OperatorCounts operators;
  /// Stored in the file.
  Count parameters, parameter_bytes;
  /// In one run of the main graph.
  Count multiply_adds, peak_activation_bytes, transposed_bytes;

  int64_t count_of(Op op) const;
};

Census census_of(const Model& model);

/// A figure as JSON and people call it.
struct Figure {
  std::string_view key, label;
  Count Census::* count;
};

inline constexpr auto all_figures = std::to_array<Figure>({
    {"parameters", "parameters", &Census::parameters},
    {"parameter_bytes", "bytes of parameters", &Census::parameter_bytes},
    {"multiply_adds", "multiply-adds", &Census::multiply_adds},
    {"peak_activation_bytes", "peak bytes of activations", &Census::peak_activation_bytes},
    {"transposed_bytes", "bytes transposed", &Census::transposed_bytes},
});

}  // namespace circlet
