#include "compare/inputs/input_domains.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "compare/inputs/hazards.h"
#include "ir/analysis/constants.h"

namespace circlet {
namespace {

constexpr Interval plain_integers{-8, 8}, small_sizes{1, 3};
/// A score lowered by this much is gone after a softmax. BERT's is 10000.
constexpr double min_penalty = 1000;

/// Whether the operand holds the elements that the node works on, and does not say how.
bool is_data(const Use& use) {
  const OperandRole role = role_of(use.node->op, use.operand);
  // The argument of a loop may be its trip count.
  return is_data_operand(use.node->op, use.operand) && role != OperandRole::Bound && role != OperandRole::Argument;
}

bool passes_on(const Use& use) {
  const Op op = use.node->op;
  return op == Op::Cast || (is_data(use) && (has(op, Trait::MovesData) || op == Op::Pad));
}

/// For a binary operator: its other operand, if that is one number throughout.
std::optional<double> number_beside(const Use& use) {
  if (use.node->inputs.size() != 2 || !has(use.node->op, Trait::Elementwise)) return std::nullopt;
  return uniform_value(*use.node->input(1 - use.operand));
}

/// Whether the use takes its operand for a truth value.
bool tests_truth(const Use& use) {
  const Op op = use.node->op;
  const std::optional<double> number = number_beside(use);
  if (op == Op::Cast) return use.node->output()->type.dtype == DType::Bool;
  if (op == Op::Equal || op == Op::NotEqual) return number == 0 || number == 1;
  return op == (use.operand == 0 ? Op::Greater : Op::Less) && number == 0 &&
         is_integer(use.node->input(use.operand)->type.dtype);
}

/// Whether the use computes 1 - x or x - 1.
bool is_complement(const Use& use) {
  const std::optional<double> number = number_beside(use);
  return (use.node->op == Op::Sub && number == 1) || (use.node->op == Op::Add && number == -1);
}

bool weighs_or_counts(const Use& use, bool complemented) {
  const Op op = use.node->op;
  if (op == Op::Mul) return !number_beside(use);
  if (op == Op::SelectV2 || op == Op::Select) return complemented;
  return op == Op::Sum || op == Op::Cumsum;
}

/// A mask is tested, or becomes a penalty as in (1 - mask) * -10000. Beyond that it only weighs and counts.
bool is_mask(const Value* input) {
  bool tested = false, complemented = false, computed_with = input->output_count > 0;
  const auto goes_on = [&](const Use& use) {
    const Op op = use.node->op;
    const std::optional<double> number = number_beside(use);
    const bool penalizes = op == Op::Mul && complemented && std::abs(number.value_or(0)) >= min_penalty;
    if (tests_truth(use) || penalizes) {
      tested = true;
      return false;
    }
    const bool complements = is_complement(use);
    complemented |= complements;
    if (complements || passes_on(use)) return true;
    computed_with |= !weighs_or_counts(use, complemented);
    return false;
  };
  std::unordered_set<const Value*> seen{input};
  for (std::vector<const Value*> pending{input}; !pending.empty();) {
    const Value* value = pending.back();
    pending.pop_back();
    for (const Use& use : value->uses) {
      if (computed_with) return false;
      if (use.node->op == Op::Shape || !goes_on(use)) continue;
      for (const Value* result : use.node->outputs) {
        if (seen.insert(result).second) pending.push_back(result);
      }
    }
  }
  return tested && !computed_with;
}

/// Whether a value ends up as a size or as an index.
struct Steering {
  bool is_size = false;
  /// Infinite if it indexes none.
  double smallest_table = INFINITY;

  void add(const Steering& other) {
    is_size |= other.is_size;
    smallest_table = std::min(smallest_table, other.smallest_table);
  }
};

/// `results` is the steering of the node's results.
Steering steering_of(const Use& use, const Steering& results, const DimBindings& dims) {
  const DType dtype = use.node->input(use.operand)->type.dtype;
  if (!is_integer(dtype)) return dtype != DType::Bool && passes_on(use) ? results : Steering{};
  if (const std::optional<int64_t> size = table_size(use, dims)) return {.smallest_table = static_cast<double>(*size)};
  if (!is_data(use)) return {.is_size = true};
  return use.node->op == Op::ArgMax || use.node->op == Op::ArgMin ? Steering{} : results;
}

/// By value id.
std::vector<Steering> steering_in(const Graph& graph, const DimBindings& dims) {
  std::vector<Steering> steering(graph.value_count());
  const std::vector<const Node*> nodes = graph.nodes();
  for (const Node* node : std::views::reverse(nodes)) {
    if (node->op == Op::Shape) continue;
    Steering results;
    for (const Value* result : node->outputs) results.add(steering[result->id]);
    for (size_t operand = 0; operand < node->inputs.size(); ++operand) {
      if (const Value* input = node->inputs[operand])
        steering[input->id].add(steering_of({node, operand}, results, dims));
    }
  }
  return steering;
}

/// The part of `bounds` that the type can hold.
Interval clipped(const Interval& bounds, DType dtype) {
  const std::vector<double> ends = Tensor::of<double>({2}, {bounds.low, bounds.high}).converted(dtype).to_doubles();
  return {ends[0], ends[1]};
}

/// What its uses suggest, before the arithmetic on the way to them is counted.
InputDomain suggested_domain(const Value* input, const Steering& steering) {
  const DType dtype = input->type.dtype;
  if (input->type.quantization) return {InputDomain::Kind::Integer, clipped({-0x1p15, 0x1p15}, dtype)};
  if (dtype == DType::Bool || is_mask(input)) return {InputDomain::Kind::Mask, {0, 1}};
  if (steering.is_size) return {InputDomain::Kind::Integer, clipped(small_sizes, dtype)};
  if (std::isfinite(steering.smallest_table)) {
    return {InputDomain::Kind::Integer, clipped({0, steering.smallest_table - 1}, dtype)};
  }
  if (is_float(dtype)) return {.is_data = true};
  return {InputDomain::Kind::Integer, clipped(dtype == DType::U8 ? Interval{} : plain_integers, dtype), true};
}

}  // namespace

std::vector<InputDomain> input_domains(const Graph& graph, const DimBindings& dims) {
  const std::vector<Steering> steering = steering_in(graph, dims);
  std::vector<InputDomain> domains;
  for (const Value* input : graph.inputs()) domains.push_back(suggested_domain(input, steering[input->id]));
  avoid_hazards(domains, graph, dims);
  return domains;
}

}  // namespace circlet
