#include "compare/inputs/input_domains.h"

#include <algorithm>
#include <functional>
#include <unordered_set>
#include <utility>

#include "ir/analysis/constants.h"

namespace circlet {
namespace {

constexpr Interval plain_integers{-8, 8}, small_sizes{1, 3};
/// A score lowered by this much is gone after a softmax. BERT's is 10000.
constexpr double min_penalty = 1000;

/// Calls `step` on each use of `start`, and goes on to the results of the uses for which it returns true.
void follow(const Value* start, const std::function<bool(const Use&)>& step) {
  std::unordered_set<const Value*> seen{start};
  for (std::vector<const Value*> pending{start}; !pending.empty();) {
    const Value* value = pending.back();
    pending.pop_back();
    for (const Use& use : value->uses) {
      if (use.node->op == Op::Shape || !step(use)) continue;
      for (const Value* result : use.node->outputs) {
        if (seen.insert(result).second) pending.push_back(result);
      }
    }
  }
}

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

/// A mask is tested, or becomes a penalty as in (1 - mask) * -10000. Beyond that it only weighs and counts.
bool is_mask(const Value* input) {
  bool tested = false, complemented = false, computed_with = input->output_count > 0;
  follow(input, [&](const Use& use) {
    const Op op = use.node->op;
    const std::optional<double> number = number_beside(use);
    const bool penalizes = op == Op::Mul && complemented && std::abs(number.value_or(0)) >= min_penalty;
    if (tests_truth(use) || penalizes) {
      tested = true;
      return false;
    }
    const bool complements = (op == Op::Sub && number == 1) || (op == Op::Add && number == -1);
    complemented |= complements;
    if (complements || passes_on(use)) return true;
    const bool weighs = (op == Op::Mul && !number) || ((op == Op::SelectV2 || op == Op::Select) && complemented);
    computed_with |= !weighs && op != Op::Sum && op != Op::Cumsum;
    return false;
  });
  return tested && !computed_with;
}

/// The bounds that an input's uses suggest if it holds indices or sizes, before the arithmetic on the way is counted.
std::optional<Interval> steering_bounds(const Value* input, const DimBindings& dims) {
  std::optional<int64_t> smallest_table;
  bool is_size = false;
  follow(input, [&](const Use& use) {
    const DType dtype = use.node->input(use.operand)->type.dtype;
    if (!is_integer(dtype)) return dtype != DType::Bool && passes_on(use);
    if (const std::optional<int64_t> size = table_size(use, dims)) {
      smallest_table = std::min(*size, smallest_table.value_or(*size));
      return false;
    }
    is_size |= !is_data(use);
    return is_data(use) && use.node->op != Op::ArgMax && use.node->op != Op::ArgMin;
  });
  if (is_size) return small_sizes;
  if (smallest_table) return Interval{0, static_cast<double>(*smallest_table - 1)};
  return std::nullopt;
}

/// The part of `bounds` that the type can hold.
Interval clipped(const Interval& bounds, DType dtype) {
  const std::vector<double> ends = Tensor::of<double>({2}, {bounds.low, bounds.high}).converted(dtype).to_doubles();
  return {ends[0], ends[1]};
}

InputDomain suggested_domain(const Value* input, const DimBindings& dims) {
  const DType dtype = input->type.dtype;
  if (input->type.quantization) return {InputDomain::Kind::Integer, clipped({-0x1p15, 0x1p15}, dtype)};
  if (dtype == DType::Bool || is_mask(input)) return {InputDomain::Kind::Mask, {0, 1}};
  if (const std::optional<Interval> bounds = steering_bounds(input, dims)) {
    return {InputDomain::Kind::Integer, clipped(*bounds, dtype)};
  }
  if (is_float(dtype)) return {};
  return {InputDomain::Kind::Integer, clipped(dtype == DType::U8 ? Interval{} : plain_integers, dtype)};
}

/// Shrinks the bounds of the integer inputs to what is safe: each starts as its safest single number, and
/// then all grow in turn for as long as that adds no hazard.
void avoid_hazards(std::vector<InputDomain>& domains, HazardAnalysis analysis) {
  struct End {
    double* position;
    double limit;
    double step = 1;
  };
  std::vector<Interval> bounds;
  std::vector<size_t> integer_inputs;
  for (const InputDomain& domain : domains) {
    const bool is_integral = domain.kind == InputDomain::Kind::Integer;
    if (is_integral) integer_inputs.push_back(bounds.size());
    const double min_value = std::max(0.0, domain.bounds.low);
    bounds.push_back(is_integral ? Interval{min_value, min_value} : domain.bounds);
  }
  int64_t hazards = analysis.count_hazards(bounds);

  std::vector<End> ends;
  for (const size_t input : integer_inputs) {
    for (double start = 1; domains[input].bounds.contains(start); start *= 2) {
      const Interval before = std::exchange(bounds[input], {start, start});
      const int64_t count = analysis.count_hazards(bounds);
      if (count >= hazards) bounds[input] = before;
      hazards = std::min(hazards, count);
    }
    ends.push_back({&bounds[input].high, domains[input].bounds.high});
    ends.push_back({&bounds[input].low, domains[input].bounds.low});
  }
  while (!ends.empty()) {
    for (End& end : ends) {
      const double before = *end.position;
      *end.position = std::clamp(end.limit, before - end.step, before + end.step);
      const bool is_safe = analysis.count_hazards(bounds) <= hazards;
      if (!is_safe) *end.position = before;
      end.step *= is_safe ? 2 : 0.5;
    }
    std::erase_if(ends, [](const End& end) { return end.step < 1 || *end.position == end.limit; });
  }
  for (const size_t input : integer_inputs) domains[input].bounds = bounds[input];
}

}  // namespace

std::vector<InputDomain> input_domains(const Graph& graph, const DimBindings& dims) {
  std::vector<InputDomain> domains;
  for (const Value* input : graph.inputs()) domains.push_back(suggested_domain(input, dims));
  avoid_hazards(domains, HazardAnalysis(graph, dims));
  return domains;
}

}  // namespace circlet
