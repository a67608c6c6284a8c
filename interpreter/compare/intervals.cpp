#include "interpreter/compare/intervals.h"

#include <algorithm>
#include <functional>

namespace circlet {
namespace {

constexpr Interval either_truth{0, 1};

Interval bounds_of(const std::vector<double>& values) {
  if (values.empty() || std::ranges::any_of(values, [](double value) { return std::isnan(value); })) return {};
  return {std::ranges::min(values), std::ranges::max(values)};
}

/// The bounds of a function that is monotonic in each argument.
Interval at_corners(const Interval& a, const Interval& b, const std::function<double(double, double)>& f) {
  return bounds_of({f(a.low, b.low), f(a.low, b.high), f(a.high, b.low), f(a.high, b.high)});
}

Interval bounds_of_dims(const Shape& dims, const Sizes& sizes) {
  std::vector<double> values;
  for (const Dim& dim : dims) {
    const std::optional<int64_t> size = sizes(dim);
    values.push_back(size ? static_cast<double>(*size) : NAN);
  }
  return bounds_of(values);
}

/// Weights are left unread.
Interval bounds_of_constant(const Constant& constant) {
  const bool may_be_index = constant.size() == 1 || constant.dtype() == DType::I32 || constant.dtype() == DType::I64;
  return may_be_index ? bounds_of(constant.load().to_doubles()) : Interval{};
}

}  // namespace

std::optional<int64_t> table_size(const Use& use, const Sizes& sizes) {
  const Node& node = *use.node;
  Shape indexed;
  if (node.op == Op::Gather && use.operand == 1) {
    const Shape& table = node.input(0)->type.shape;
    indexed = {table[resolve_axis(node.attributes[attr::axis], table.rank())]};
  } else if (node.op == Op::GatherNd && use.operand == 1) {
    indexed = node.input(0)->type.shape.part(0, sizes(node.input(1)->type.shape.back()).value_or(0));
  } else if (node.op == Op::ScatterNd && use.operand == 0) {
    indexed = node.output()->type.shape.part(0, sizes(node.input(0)->type.shape.back()).value_or(0));
  }
  if (indexed.empty()) return std::nullopt;
  return static_cast<int64_t>(std::max(1.0, bounds_of_dims(indexed, sizes).low));
}

IntervalAnalysis::IntervalAnalysis(const Graph& graph, Sizes sizes)
    : graph_(graph), sizes_(std::move(sizes)), nodes_(graph.nodes()), bounds_(graph.value_count()) {
  for (const Node* node : nodes_) {
    for (const Value* input : node->inputs) {
      if (input && input->constant) bounds_[input->id] = bounds_of_constant(*input->constant);
    }
  }
}

int64_t IntervalAnalysis::count_hazards(const std::vector<Interval>& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) bounds_[graph_.inputs()[i]->id] = inputs[i];
  int64_t hazards = 0;
  for (const Node* node : nodes_) {
    if (is_hazard(*node)) ++hazards;
    for (const Value* output : node->outputs) {
      bounds_[output->id] = output->symbolic ? bounds_of_dims(*output->symbolic, sizes_) : result_of(*node);
    }
  }
  return hazards;
}

Interval IntervalAnalysis::operand(const Node& node, size_t index) const {
  return node.input(index) ? bounds_[node.input(index)->id] : Interval{};
}

bool IntervalAnalysis::is_hazard(const Node& node) const {
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    const std::optional<int64_t> size = table_size({&node, index}, sizes_);
    if (size) return operand(node, index).low < 0 || operand(node, index).high >= static_cast<double>(*size);
  }
  if (node.op == Op::Pow) return is_integer(node.output()->type.dtype) && operand(node, 1).low < 0;
  return (node.op == Op::Div || node.op == Op::FloorDiv || node.op == Op::FloorMod) && operand(node, 1).contains(0);
}

Interval IntervalAnalysis::result_of(const Node& node) const {
  const Interval a = operand(node, 0), b = operand(node, 1), c = operand(node, 2);
  const DType dtype = node.output()->type.dtype;
  const auto floor_div = [](double x, double y) { return std::floor(x / y); };
  const auto div = [&](double x, double y) { return is_float(dtype) ? x / y : std::trunc(x / y); };
  switch (node.op) {
    case Op::Add: return at_corners(a, b, std::plus());
    case Op::Sub: return at_corners(a, b, std::minus());
    case Op::Mul: return at_corners(a, b, std::multiplies());
    case Op::Maximum: return at_corners(a, b, std::ranges::max);
    case Op::Minimum: return at_corners(a, b, std::ranges::min);
    case Op::Less: return at_corners(a, b, std::less());
    case Op::LessEqual: return at_corners(a, b, std::less_equal());
    case Op::Greater: return at_corners(a, b, std::greater());
    case Op::GreaterEqual: return at_corners(a, b, std::greater_equal());
    case Op::Div: return b.contains(0) ? Interval{} : at_corners(a, b, div);
    case Op::FloorDiv: return b.contains(0) ? Interval{} : at_corners(a, b, floor_div);
    case Op::FloorMod: return b.low > 0 && is_integer(dtype) ? Interval{0, b.high - 1} : Interval{};
    case Op::Neg: return negated(a);
    case Op::Abs: return bounds_of({std::abs(a.low), std::abs(a.high), std::abs(std::clamp(0.0, a.low, a.high))});
    case Op::Range: return c.low > 0 ? Interval{a.low, std::max(a.low, b.high - 1)} : hull(a, b);
    case Op::Cast: return dtype == DType::Bool ? either_truth : a;
    case Op::Split: return b;
    case Op::Select:
    case Op::SelectV2:
      if (a.low == a.high) return a.low != 0 ? b : c;
      return hull(b, c);
    case Op::Cumsum: {
      const Shape& shape = node.output()->type.shape;
      const double fewest = node.attributes[attr::exclusive] ? 0 : 1;
      return at_corners(a, {fewest, bounds_of_dims(shape, sizes_).high}, std::multiplies());
    }
    case Op::Concatenation:
    case Op::Pack: {
      Interval all = a;
      for (const Value* part : node.inputs) all = hull(all, bounds_[part->id]);
      return all;
    }
    default:
      if (dtype == DType::Bool) return either_truth;
      return has(node.op, Trait::MovesData) ? a : Interval{};
  }
}

}  // namespace circlet
