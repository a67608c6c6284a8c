#include "target/cost.h"

#include <algorithm>
#include <cmath>

#include "ir/analysis/constants.h"
#include "ir/analysis/cost.h"
#include "target/legality.h"

namespace circlet {
namespace {

double size_of(const Shape& shape) { return static_cast<double>(nominal_bytes({DType::U8, shape})); }

double channels_of(const Value& value) { return value.type.shape.empty() ? 1 : size_of({value.type.shape.back()}); }

double growth_to_multiple(double size, int64_t unit) {
  return size == 0 ? 1 : std::ceil(size / static_cast<double>(unit)) * static_cast<double>(unit) / size;
}

/// Whether it is an input of the graph, or lies where one does.
bool is_input(const Value& value) {
  const Node* node = value.producer;
  return node ? (node->op == Op::Reshape || node->op == Op::Pad) && is_input(*node->inputs[0]) : !value.constant;
}

/// Whether it is an image that a convolution or a pool has made. Those pass through the fast memory in stripes.
bool is_striped(const Value& value, int operators_left = 16) {
  constexpr double least_height = 8;
  const Node* node = value.producer;
  if (!node || value.type.shape.rank() != 4 || size_of({value.type.shape[1]}) < least_height) return false;
  if (weights_spec(node->op) || node->op == Op::MaxPool2D || node->op == Op::AveragePool2D) return true;
  const auto largest = std::ranges::max_element(
      node->inputs, {}, [](const Value* x) { return x && !x->constant ? size_of(x->type.shape) : 0; });
  return operators_left > 0 && largest != node->inputs.end() && is_striped(**largest, operators_left - 1);
}

class NodeCost {
 public:
  NodeCost(const CostModel& model, const Node& node, DType dtype) : model_(model), node_(node), dtype_(dtype) {
    std::ranges::copy_if(concatenated(node.inputs, node.outputs), std::back_inserter(activations_),
                         [](const Value* x) { return x && !x->constant; });
  }

  /// The memory works while the NPU computes.
  double cycles() const {
    const auto listed = model_.operators.find(node_.op);
    const OperatorCost& cost = listed == model_.operators.end() ? model_.others : listed->second;
    if (activations_.empty() || cost.per_element + cost.per_multiply_add == 0) return 0;
    const double per_element = reduces_last_axis() ? cost.along_last_axis.value_or(cost.per_element) : cost.per_element;
    const double work = std::max(cost.per_multiply_add * multiply_adds(), per_element * elements());
    return model_.per_operator +
           std::max(work * (width_of(*activations_[0]) > 1 ? cost.wide : 1), model_.per_byte * slow_bytes());
  }

 private:
  double width_of(const Value& value) const {
    return bit_width(value.type.dtype == DType::F32 ? dtype_ : value.type.dtype) / 8.0;
  }

  double padding_of(const Value& value) const { return growth_to_multiple(channels_of(value), model_.channels); }

  double elements() const {
    double most = 0;
    for (const Value* value : activations_)
      most = std::max(most, size_of(value->type.shape) * (reduces_last_axis() ? 1 : padding_of(*value)));
    return most;
  }

  double multiply_adds() const {
    const double taps = node_.op == Op::Conv2D ? size_of(node_.inputs[1]->type.shape.part(1, 3)) : 1;
    const double summed = node_.op == Op::DepthwiseConv2D
                              ? 1
                              : padding_of(*activations_[0]) * growth_to_multiple(taps, taps > 1 ? model_.taps : 1);
    const Value& result = *activations_.back();
    const bool is_line = node_.op == Op::FullyConnected || (node_.op == Op::Conv2D && result.type.shape[1] == 1);
    const double rows = size_of(result.type.shape) / std::max(channels_of(result), 1.0);
    return nominal_multiply_adds(node_) * summed * padding_of(result) *
           growth_to_multiple(rows, is_line ? model_.pixels : 1);
  }

  bool reduces_last_axis() const {
    if (!has(node_.op, Trait::Reduces)) return false;
    const int64_t rank = node_.inputs[0]->type.shape.rank();
    return resolve_axes(constant_ints(*node_.inputs[1]).value_or(Ints()), rank) == Ints{rank - 1};
  }

  double bytes_of(const Value& value) const { return size_of(value.type.shape) * width_of(value); }

  /// Its large tensors spill if all of them together leave no room for one more.
  double slow_bytes_of(const Value& value) const {
    const auto largest = static_cast<double>(model_.largest_fast_tensor());
    double needed = largest;
    for (const Value* each : activations_) needed += bytes_of(*each);
    const bool spills =
        needed > static_cast<double>(model_.fast_bytes) && bytes_of(value) > largest && !is_striped(value);
    return spills || (model_.has_slow_ports && (is_input(value) || value.output_count > 0)) ? bytes_of(value) : 0;
  }

  double slow_bytes() const {
    double bytes = 0;
    for (const Value* value : activations_) bytes += slow_bytes_of(*value);
    if (!weights_spec(node_.op)) return bytes;
    const Value& weights = *node_.inputs[weights_operand(node_.op)];
    const double units = std::max(channels_of(*node_.output()), 1.0);
    const double passes =
        node_.op == Op::DepthwiseConv2D ? 1 : std::ceil(units / static_cast<double>(model_.channels_per_pass));
    const bool is_unrolled =
        std::max(node_.attributes[attr::stride_h], node_.attributes[attr::stride_w]) > model_.max_stride;
    const double reads = is_unrolled ? size_of(node_.output()->type.shape) / units : 1;
    if (model_.has_slow_ports && node_.op == Op::Conv2D && is_input(*activations_[0]))
      bytes += static_cast<double>(model_.burst_bytes) * nominal_multiply_adds(node_) / units / channels_of(weights);
    return bytes + (passes - 1) * slow_bytes_of(*activations_[0]) +
           reads * size_of(weights.type.shape) * (weights.type.quantization ? width_of(weights) : 1);
  }

  const CostModel& model_;
  const Node& node_;
  DType dtype_;
  std::vector<const Value*> activations_;
};

}  // namespace

double CostModel::cycles(const Node& node, DType dtype) const { return NodeCost(*this, node, dtype).cycles(); }

CostModel nominal_costs() { return {.others = {.per_multiply_add = 1, .per_element = 1, .wide = 2}}; }

std::optional<CycleEstimate> estimate_cycles(const Target& target, const Graph& graph) {
  const std::vector<const Node*> nodes = graph.nodes();
  if (!target.costs || std::ranges::none_of(nodes, &Node::is_quantized)) return std::nullopt;
  std::map<std::string, double> sums;
  for (const Node* node : nodes) {
    if (cpu_reason(target, *node).empty()) sums[op_name(*node)] += target.costs->cycles(*node);
  }
  CycleEstimate estimate{target.costs->accelerator};
  for (const auto& [name, cycles] : sums) {
    if (cycles > 0) estimate.total += estimate.operators.emplace_back(name, cycles).second;
  }
  std::ranges::sort(estimate.operators, {}, [](const auto& each) { return std::pair(-each.second, each.first); });
  return estimate;
}

}  // namespace circlet
