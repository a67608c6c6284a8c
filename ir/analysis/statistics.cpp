#include "ir/analysis/statistics.h"

#include <algorithm>
#include <unordered_set>

#include "ir/analysis/cost.h"
#include "ir/ops/quantization_rules.h"
#include "ir/types/constant_views.h"

namespace circlet {
namespace {

/// An operator with a row in ops.def is opaque too if its weights are sparse, shuffled or packed. Its shapes still
/// hold.
Op op_in_file(const Node& node) {
  if (node.op != Op::Opaque || node.is_opaque_custom()) return node.op;
  return op_named(op_name(node)).value_or(Op::Opaque);
}

const Shape& ranked_shape(const Value* value) {
  require(value != nullptr, "an operand is missing");
  if (value->form() == Passthrough::Form::Unranked) fail("{} has no shape", quote(value->name));
  return value->type.shape;
}

Dim bytes_held(const Value* value) {
  const Dim elements = ranked_shape(value).elements();
  if (!is_known(value->type.dtype)) fail("the elements of {} have no known size", quote(value->name));
  return elements * byte_width(value->type.dtype);
}

const Value* first_result(const Node& node) { return node.outputs.empty() ? nullptr : node.output(); }

Dim multiply_adds_of(const Node& node) {
  const Op op = op_in_file(node);
  if (op == Op::Opaque) fail("{} is opaque", describe(node));
  if (!weights_spec(op) && op != Op::BatchMatMul) return 0;
  for (const Value* input : node.inputs) {
    if (input) ranked_shape(input);
  }
  return multiply_add_loops({op, node.inputs, node.attributes}, ranked_shape(first_result(node))).elements();
}

Dim bytes_transposed_by(const Node& node) {
  return op_in_file(node) == Op::Transpose ? bytes_held(first_result(node)) : 0;
}

SymbolicCount sum_over_one_run(const Model& model, Dim (*cost)(const Node&)) {
  SymbolicCount sum;
  for (const Graph& graph : model.graphs) {
    SymbolicCount part;
    for (const Node* node : graph.nodes()) part.add([&] { return cost(*node); });
    if (&graph == &model.main()) {
      sum = part;
    } else if (!part.is_exact() || part.counted() != 0) {
      sum.mark_inexact("a subgraph adds more each time that it runs");
    }
  }
  return sum;
}

/// Scalars are numbers in formulas, and plain wide integers and booleans are dimensions, indices and masks.
bool is_parameter(const Value* value) {
  if (!value || !value->constant || value->type.shape.empty()) return false;
  const DType dtype = value->type.dtype;
  return value->type.quantization || (dtype != DType::I32 && dtype != DType::I64 && dtype != DType::Bool);
}

void count_parameters(const Model& model, ModelStatistics& statistics) {
  std::unordered_set<std::string> seen;
  const auto count = [&](const Value* value) {
    if (!is_parameter(value) || !seen.insert(storage_of(*value->constant)).second) return;
    statistics.parameters.add([&] { return value->type.shape.elements(); });
    statistics.parameter_bytes.add([&] { return value->constant->byte_size(); });
  };
  for (const Graph& graph : model.graphs) {
    for (const Node* node : graph.nodes()) std::ranges::for_each(node->inputs, count);
    std::ranges::for_each(graph.outputs(), count, &Output::value);
  }
}

std::map<std::string, double> shares_by_type(const Model& model) {
  std::map<std::string, double> shares;
  double total = 0;
  for (const Graph& graph : model.graphs) {
    for (const Node* node : graph.nodes()) {
      const double work = nominal_multiply_adds(*node);
      if (work == 0) continue;
      const Type &data = data_of(*node).type, &weights = node->inputs[1]->type;
      const bool is_hybrid = weights.quantization && !data.quantization;
      shares[is_hybrid ? fmt::format("{} x {}", data.dtype, weights.dtype) : to_string(data.dtype)] += work;
      total += work;
    }
  }
  for (auto& [type, share] : shares) share /= total;
  return shares;
}

}  // namespace

OperatorCounts operator_counts(const Model& model) {
  OperatorCounts counts;
  for (const Graph& graph : model.graphs) {
    for (const Node* node : graph.nodes()) ++counts[op_name(*node)];
  }
  return counts;
}

int64_t total_of(const OperatorCounts& counts) {
  int64_t total = 0;
  for (const auto& [name, count] : counts) total += count;
  return total;
}

int64_t ModelStatistics::count_of(Op op) const {
  const auto found = operators.find(to_string(op));
  return found == operators.end() ? 0 : found->second;
}

SymbolicCount transposed_bytes(const Model& model) { return sum_over_one_run(model, bytes_transposed_by); }

/// Each tensor is held from the operator that makes it to the last that reads it.
int64_t peak_bytes_held(const Graph& graph, const std::vector<const Node*>& nodes) {
  struct LiveRange {
    const Value* value = nullptr;
    size_t first = 0, last = 0;
  };
  std::vector<LiveRange> live_ranges(graph.value_count());
  const auto touch = [&](const Value* value, size_t step) {
    if (!value || value->constant) return;
    LiveRange& live = live_ranges[value->id];
    live = {value, live.value || !value->producer ? live.first : step, step};
  };
  for (const Value* input : graph.inputs()) touch(input, 0);
  for (size_t step = 0; step < nodes.size(); ++step) {
    for (const Value* value : concatenated(nodes[step]->inputs, nodes[step]->outputs)) touch(value, step);
  }
  for (const Output& output : graph.outputs()) touch(output.value, nodes.size());

  std::vector<Dim> changes(nodes.size() + 2);
  for (const auto& [value, first, last] : live_ranges) {
    if (!value) continue;
    const Dim bytes = bytes_held(value);
    require(bytes.is_static(), "dimensions are dynamic");
    changes[first] = changes[first] + bytes;
    changes[last + 1] = changes[last + 1] - bytes;
  }
  Dim held, peak;
  for (const Dim& change : changes) peak = max(peak, held = held + change);
  return peak.value();
}

ModelStatistics statistics_of(const Model& model) {
  ModelStatistics statistics{.operators = operator_counts(model),
                             .multiply_adds = sum_over_one_run(model, multiply_adds_of),
                             .transposed_bytes = transposed_bytes(model),
                             .multiply_add_shares = shares_by_type(model)};
  count_parameters(model, statistics);
  statistics.peak_activation_bytes.add([&] { return peak_bytes_held(model.main(), model.main().nodes()); });
  if (model.graphs.size() > 1) statistics.peak_activation_bytes.mark_inexact("a subgraph holds more while it runs");
  return statistics;
}

}  // namespace circlet
