#pragma once

// The metrics of a model that a rewrite is judged by. docs/inspection.md defines each.

#include <array>
#include <map>
#include <string>

#include "ir/analysis/symbolic_count.h"
#include "ir/model.h"

namespace circlet {

/// By name, how many operators all the graphs hold.
using OperatorCounts = std::map<std::string, int64_t>;

OperatorCounts operator_counts(const Model& model);
int64_t total_of(const OperatorCounts& counts);

struct ModelStatistics {
  OperatorCounts operators;
  /// Stored in the file.
  SymbolicCount parameters, parameter_bytes;
  /// In one run of the main graph.
  SymbolicCount multiply_adds, peak_activation_bytes, transposed_bytes;

  int64_t count_of(Op op) const;
};

ModelStatistics statistics_of(const Model& model);

/// A metric with its JSON key and its label in reports.
struct Metric {
  std::string_view key, label;
  SymbolicCount ModelStatistics::* count;
};

inline constexpr auto all_metrics = std::to_array<Metric>({
    {"parameters", "parameters", &ModelStatistics::parameters},
    {"parameter_bytes", "bytes of parameters", &ModelStatistics::parameter_bytes},
    {"multiply_adds", "multiply-adds", &ModelStatistics::multiply_adds},
    {"peak_activation_bytes", "peak bytes of activations", &ModelStatistics::peak_activation_bytes},
    {"transposed_bytes", "bytes transposed", &ModelStatistics::transposed_bytes},
});

}  // namespace circlet
