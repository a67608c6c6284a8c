#include "tools/census.h"

#include <algorithm>
#include <unordered_set>

#include "ir/constant_views.h"
#include "passes/targets/opaque.h"

namespace circlet {
namespace {

/// An operator with a row is opaque too if its weights are sparse, shuffled or packed. Its shapes still hold.
Op op_in_file(const Node& node) {
  if (node.op != Op::Opaque || is_foreign_custom(node)) return node.op;
  return op_named(op_name(node)).value_or(Op::Opaque);
}

const Shape& ranked_shape(const Value* value) {
  require(value != nullptr, "an operand is missing");
  if (value->foreign && value->foreign->name == "unranked") fail("{} has no shape", quote(value->name));
  return value->type.shape;
}

Dim bytes_held(const Value* value) {
  const Dim elements = ranked_shape(value).elements();
  if (!is_known(value->type.dtype)) fail("the elements of {} have no known size", quote(value->name));
  return elements * byte_width(value->type.dtype);
}

const Value* first_result(const Node& node) { return node.outputs.empty() ? nullptr : node.output(); }

Dim multiply_adds_of(const Node& node) {
  const auto results = [&] { return ranked_shape(first_result(node)).elements(); };
  const auto weights = [&](int64_t first, int64_t last) {
    return ranked_shape(node.input(1)).part(first, last).elements();
  };
  const auto matrix = [](const Value* value) {
    const Shape& shape = ranked_shape(value);
    return shape.part(shape.rank() - 2, shape.rank());
  };
  switch (op_in_file(node)) {
    case Op::FullyConnected: return results() * weights(1, 2);
    case Op::Conv2D: return results() * weights(1, 4);
    case Op::DepthwiseConv2D: return results() * weights(1, 3);
    case Op::TransposeConv: return ranked_shape(node.input(2)).elements() * weights(0, 3);
    case Op::BatchMatMul: {
      // Transposed or not, one size of the left matrix is the result's height, and the other is summed over.
      const Shape left = matrix(node.input(0));
      return results() * left[left[0] == matrix(first_result(node))[0] ? 1 : 0];
    }
    case Op::Opaque: fail("{} is opaque", describe(node));
    default: return 0;
  }
}

Dim bytes_transposed_by(const Node& node) {
  return op_in_file(node) == Op::Transpose ? bytes_held(first_result(node)) : 0;
}

Count sum_over_one_run(const Model& model, Dim (*cost)(const Node&)) {
  Count sum;
  for (const Graph& graph : model.graphs) {
    Count part;
    for (const Node* node : graph.nodes()) part.add([&] { return cost(*node); });
    if (&graph == &model.main()) {
      sum = part;
    } else if (!part.is_exact() || part.counted() != 0) {
      sum.leave_open("a subgraph adds more each time that it runs");
    }
  }
  return sum;
}

/// Each tensor is held from the operator that makes it to the last that reads it, in the order of the file.
int64_t peak_bytes_held(const Graph& graph) {
  const std::vector<const Node*> nodes = graph.nodes();
  struct Life {
    const Value* value = nullptr;
    size_t first = 0, last = 0;
  };
  std::vector<Life> lives(graph.value_count());
  const auto touch = [&](const Value* value, size_t step) {
    if (!value || value->constant) return;
    Life& life = lives[value->id];
    life = {value, life.value || !value->producer ? life.first : step, step};
  };
  for (const Value* input : graph.inputs()) touch(input, 0);
  for (size_t step = 0; step < nodes.size(); ++step) {
    for (const Value* value : joined(nodes[step]->inputs, nodes[step]->outputs)) touch(value, step);
  }
  for (const Output& output : graph.outputs()) touch(output.value, nodes.size());

  std::vector<Dim> changes(nodes.size() + 2);
  for (const auto& [value, first, last] : lives) {
    if (!value) continue;
    const Dim bytes = bytes_held(value);
    require(bytes.is_static(), "sizes are open");
    changes[first] = changes[first] + bytes;
    changes[last + 1] = changes[last + 1] - bytes;
  }
  Dim held, peak;
  for (const Dim& change : changes) peak = max(peak, held = held + change);
  return peak.value();
}

/// Scalars are numbers in formulas, and plain wide integers and booleans are sizes, indices and masks.
bool is_parameter(const Value* value) {
  if (!value || !value->constant || value->type.shape.empty()) return false;
  const DType dtype = value->type.dtype;
  return value->type.quantization || (dtype != DType::I32 && dtype != DType::I64 && dtype != DType::Bool);
}

void count_parameters(const Model& model, Census& census) {
  std::unordered_set<std::string> seen;
  const auto count = [&](const Value* value) {
    if (!is_parameter(value) || !seen.insert(storage_of(*value->constant)).second) return;
    census.parameters.add([&] { return value->type.shape.elements(); });
    census.parameter_bytes.add([&] { return value->constant->byte_size(); });
  };
  for (const Graph& graph : model.graphs) {
    for (const Node* node : graph.nodes()) std::ranges::for_each(node->inputs, count);
    std::ranges::for_each(graph.outputs(), count, &Output::value);
  }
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

int64_t Census::count_of(Op op) const {
  const auto found = operators.find(to_string(op));
  return found == operators.end() ? 0 : found->second;
}

Census census_of(const Model& model) {
  Census census{.operators = operator_counts(model),
                .multiply_adds = sum_over_one_run(model, multiply_adds_of),
                .transposed_bytes = sum_over_one_run(model, bytes_transposed_by)};
  count_parameters(model, census);
  census.peak_activation_bytes.add([&] { return peak_bytes_held(model.main()); });
  if (model.graphs.size() > 1) census.peak_activation_bytes.leave_open("a subgraph holds more while it runs");
  return census;
}

}  // namespace circlet
