#include "passes/targets/ranges.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "passes/targets/operands.h"

namespace circlet {
namespace {

constexpr int most_producers_visited = 48;
constexpr int64_t most_elements_read = 1 << 22;
/// Circle counts in int32.
constexpr double largest_size = std::numeric_limits<int32_t>::max();

template <class T>
Interval limits_of() {
  return {static_cast<double>(std::numeric_limits<T>::min()), static_cast<double>(std::numeric_limits<T>::max())};
}

Interval added(const Interval& a, const Interval& b) { return {a.low + b.low, a.high + b.high}; }
Interval with_zero(const Interval& a) { return hull(a, {0, 0}); }

Interval multiplied(const Interval& a, const Interval& b) {
  const auto [low, high] = std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  return {low, high};
}

/// Bounds every partial sum too.
Interval summed(const Interval& term, const Dim& count) {
  return multiplied(term, {0, count.is_static() ? static_cast<double>(count.value()) : largest_size});
}

std::optional<Interval> range_of_constant(const Constant& constant) {
  if (constant.size() > most_elements_read || !is_known(constant.dtype())) return std::nullopt;
  const std::vector<double> elements = constant.load().to_doubles();
  if (elements.empty()) return Interval{0, 0};
  if (std::ranges::any_of(elements, [](double x) { return x != std::floor(x); })) return std::nullopt;
  const auto [low, high] = std::ranges::minmax(elements);
  return Interval{low, high};
}

Interval range_of_sizes(const Shape& sizes) {
  Interval range{0, 0};
  for (const Dim& size : sizes) {
    const Interval open{size.is_non_negative() ? 0 : -largest_size, largest_size};
    const auto number = static_cast<double>(size.is_static() ? size.value() : 0);
    range = hull(range, size.is_static() ? Interval{number, number} : open);
  }
  return range;
}

/// As if nothing overflowed. `x` has the range of each data operand.
std::optional<Interval> range_of_result(const Node& node, const std::vector<Interval>& x) {
  Interval all = x[0];
  for (const Interval& operand : x) all = hull(all, operand);
  const Shape& shape = node.inputs[0]->type.shape;
  const bool on_integers = !is_float(node.output()->type.dtype);
  switch (node.op) {
    case Op::Add: return added(x[0], x[1]);
    case Op::Sub: return added(x[0], negated(x[1]));
    case Op::Mul: return multiplied(x[0], x[1]);
    case Op::Square: return multiplied(x[0], x[0]);
    case Op::Neg: return negated(x[0]);
    case Op::Abs: return Interval{0, std::max(-all.low, all.high)};
    case Op::Sign: return Interval{-1, 1};
    case Op::Minimum: return Interval{all.low, std::min(x[0].high, x[1].high)};
    case Op::Maximum: return Interval{std::max(x[0].low, x[1].low), all.high};
    case Op::Div:
    case Op::FloorDiv:
      if (!on_integers) return std::nullopt;
      return x[1].low >= 0 ? with_zero(x[0]) : hull(x[0], negated(x[0]));
    case Op::FloorMod: return on_integers ? std::optional(with_zero(x[1])) : std::nullopt;
    case Op::Sum: return summed(x[0], shape.elements() / max(node.output()->type.shape.elements(), 1));
    case Op::Cumsum: return summed(x[0], shape.elements());
    case Op::BatchMatMul:
      return summed(multiplied(x[0], x[1]), shape.end()[node.attributes[attr::adjoint_lhs] ? -2 : -1]);
    case Op::Pad:
    case Op::Relu: return with_zero(all);
    case Op::Cast:
    case Op::PadV2:
    case Op::Fill:
    case Op::Range:
    case Op::Select:
    case Op::SelectV2:
    case Op::ReduceMax:
    case Op::ReduceMin:
    case Op::MaxPool2D:
    case Op::ResizeNearest:
    case Op::TopK: return all;
    default: return has(node.op, Trait::MovesData) ? std::optional(all) : std::nullopt;
  }
}

// NOLINTBEGIN(misc-no-recursion): the budget bounds the depth.
std::optional<Interval> range_within(const Value& value, int& budget);

std::optional<Interval> inferred_range(const Value& value, int& budget) {
  if (value.constant) return range_of_constant(*value.constant);
  if (value.symbolic) return range_of_sizes(*value.symbolic);
  const Node* node = value.producer;
  if (!node || !node->is_pure() || !is_plain(*node) || --budget < 0) return std::nullopt;
  const bool is_position = node->op == Op::ArgMax || node->op == Op::ArgMin || node->op == Op::TopK;
  if (is_position && &value == node->outputs.back()) return range_of_sizes(node->inputs[0]->type.shape);
  std::vector<Interval> operands;
  for (size_t i = 0; i < node->inputs.size(); ++i) {
    if (!node->inputs[i] || !is_data_operand(node->op, i)) continue;
    const std::optional<Interval> range = range_within(*node->inputs[i], budget);
    if (!range) return std::nullopt;
    operands.push_back(*range);
  }
  return range_of_result(*node, operands);
}

std::optional<Interval> range_within(const Value& value, int& budget) {
  const DType dtype = value.type.dtype;
  if (value.type.quantization || !is_known(dtype)) return std::nullopt;
  const Interval whole = whole_numbers_of(dtype);
  if (dtype == DType::Bool) return whole;
  // Bounds are doubles, so they count only where a double is exact.
  const std::optional<Interval> range = inferred_range(value, budget);
  if (range && whole.holds(*range) && whole_numbers_of(DType::F64).holds(*range)) return range;
  return is_float(dtype) ? std::nullopt : std::optional(whole);
}
// NOLINTEND(misc-no-recursion)

}  // namespace

Interval whole_numbers_of(DType dtype) {
  switch (dtype) {
    case DType::Bool: return {0, 1};
    case DType::BF16: return {-0x1p8, 0x1p8};
    case DType::F16: return {-0x1p11, 0x1p11};
    // One less than it holds, so that no larger number is rounded into the run.
    case DType::F32: return {1 - 0x1p24, 0x1p24 - 1};
    case DType::F64: return {1 - 0x1p53, 0x1p53 - 1};
    default: break;
  }
  Interval limits{};
  dispatch<int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t, int64_t, uint64_t>(
      dtype, [&]<class T>() { limits = limits_of<T>(); });
  return limits;
}

std::optional<Interval> range_of(const Value& value) {
  int budget = most_producers_visited;
  return range_within(value, budget);
}

}  // namespace circlet
