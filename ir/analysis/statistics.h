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

/// In one run of the main graph.
SymbolicCount transposed_bytes(const Model& model);

/// The most that the activations hold at once if the nodes run in that order. Throws if a size is not known.
int64_t peak_bytes_held(const Graph& graph, const std::vector<const Node*>& nodes);

struct ModelStatistics {
  OperatorCounts operators;
  /// Stored in the file.
  SymbolicCount parameters, parameter_bytes;
  /// In one run of the main graph.
  SymbolicCount multiply_adds, peak_activation_bytes, transposed_bytes;

  /// The fraction of the multiply-adds by the type of their data, such as "i8", or "f32 x q4_0" where only the weights
  /// are quantized. A dynamic dimension counts as a nominal one.
  std::map<std::string, double> multiply_add_shares;

  int64_t count_of(Op op) const;
  bool has_quantized_work() const { return multiply_add_shares.size() > multiply_add_shares.count("f32"); }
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
