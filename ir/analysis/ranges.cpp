#include "ir/analysis/ranges.h"

#include <limits>

namespace circlet {
namespace {

constexpr int max_producers_visited = 64;
constexpr int64_t max_elements_read = 1 << 22;
/// Circle counts in int32.
constexpr double max_dim = std::numeric_limits<int32_t>::max();

Interval negated(const Interval& a) { return {-a.high, -a.low}; }
Interval with_zero(const Interval& a) { return hull(a, {0, 0}); }
Interval intersection(const Interval& a, const Interval& b) {
  return {std::max(a.low, b.low), std::min(a.high, b.high)};
}

/// The range of a function that is monotonic in each argument.
template <class Function>
Interval at_corners(const Interval& a, const Interval& b, Function f) {
  const std::array<double, 4> corners{static_cast<double>(f(a.low, b.low)), static_cast<double>(f(a.low, b.high)),
                                      static_cast<double>(f(a.high, b.low)), static_cast<double>(f(a.high, b.high))};
  if (std::ranges::any_of(corners, [](double corner) { return std::isnan(corner); })) return {};
  return {std::ranges::min(corners), std::ranges::max(corners)};
}

/// An infinite bound stands for a large number, whose product with 0 is 0.
Interval product_range(const Interval& a, const Interval& b) {
  return at_corners(a, b, [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; });
}

Interval magnitude(const Interval& a) { return {std::abs(std::clamp(0.0, a.low, a.high)), std::max(-a.low, a.high)}; }

Interval quotient_range(const Interval& a, const Interval& b, bool on_integers) {
  if (!b.contains(0)) return at_corners(a, b, std::divides());
  if (on_integers) return b.low == 0 ? with_zero(a) : hull(a, negated(a));
  return a.low >= 0 && b.low == 0 ? Interval{0, INFINITY} : Interval{};
}

/// A remainder has the sign of its divisor, and is smaller.
Interval remainder_range(const Interval& divisor, bool on_integers) {
  return with_zero(on_integers ? Interval{std::min(divisor.low + 1, 0.0), std::max(divisor.high - 1, 0.0)} : divisor);
}

Interval truncated(const Interval& a) { return {std::trunc(a.low), std::trunc(a.high)}; }
Interval floored(const Interval& a) { return {std::floor(a.low), std::floor(a.high)}; }

/// A product or a cast that leaves an integer type wraps, as hashes do on purpose.
Interval wrapped(const Interval& range, DType dtype) {
  return is_float(dtype) || whole_numbers_of(dtype).holds(range) ? range : whole_numbers_of(dtype);
}

/// Whether each element of its results is one of its data operands'.
bool selects_elements(Op op) {
  constexpr std::array others{Op::PadV2,     Op::Fill,          Op::ReduceMax, Op::ReduceMin,
                              Op::MaxPool2D, Op::ResizeNearest, Op::TopK};
  return has(op, Trait::MovesData) || std::ranges::count(others, op) > 0;
}

}  // namespace

Interval whole_numbers_of(DType dtype) {
  switch (dtype) {
    case DType::Bool: return {0, 1};
    case DType::U4: return {0, 15};
    case DType::I4:
    case DType::Q4_0: return {-8, 7};
    case DType::Q8_0: return {-128, 127};
    case DType::BF16: return {-0x1p8, 0x1p8};
    case DType::F16: return {-0x1p11, 0x1p11};
    // One less than it holds, so that no larger number is rounded into the range.
    case DType::F32: return {1 - 0x1p24, 0x1p24 - 1};
    case DType::F64: return {1 - 0x1p53, 0x1p53 - 1};
    default: break;
  }
  Interval limits{};
  dispatch<int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t, int64_t, uint64_t>(dtype, [&]<class T>() {
    limits = {static_cast<double>(std::numeric_limits<T>::min()), static_cast<double>(std::numeric_limits<T>::max())};
  });
  return limits;
}

Interval RangeAnalysis::operator()(const Value& value) {
  producers_left_ = max_producers_visited;
  return lookup(value);
}

Interval RangeAnalysis::operator()(const Shape& dims) const {
  std::optional<Interval> all;
  for (const Dim& dim : dims) {
    // Only a tensor's own dimension is known to fit int32, and `dim` may be any arithmetic on such.
    const std::optional<int64_t> number = dim.is_static() ? dim.value() : dims_ ? dims_(dim) : std::nullopt;
    const Interval range = number ? Interval{static_cast<double>(*number), static_cast<double>(*number)}
                                  : Interval{dim.is_non_negative() ? 0 : -INFINITY, INFINITY};
    all = hull(all.value_or(range), range);
  }
  return all.value_or(Interval{0, 0});
}

void RangeAnalysis::assume(std::span<const Value* const> inputs, std::span<const Interval> bounds) {
  std::erase_if(known_, [](const auto& entry) { return !entry.first->constant; });
  for (size_t i = 0; i < inputs.size(); ++i) known_[inputs[i]] = bounds[i];
}

// NOLINTBEGIN(misc-no-recursion): `producers_left_` bounds the depth.
Interval RangeAnalysis::lookup(const Value& value) {
  if (value.type.quantization || !is_known(value.type.dtype)) return {};
  if (const auto found = known_.find(&value); found != known_.end()) return found->second;
  const Interval range = in_type(infer(value), value.type.dtype);
  return known_[&value] = range;
}

Interval RangeAnalysis::infer(const Value& value) {
  if (value.constant) return of_constant(*value.constant);
  const Node* node = value.producer;
  const bool looks_back = node && node->is_pure() && is_unfused(*node) && --producers_left_ >= 0;
  const Interval computed = looks_back ? transfer(*node, value) : Interval{};
  return value.symbolic ? intersection((*this)(*value.symbolic), computed) : computed;
}

Interval RangeAnalysis::transfer_elementwise(const Node& node, const Value& result) {
  const auto x = [&](size_t operand) { return lookup(*node.inputs[operand]); };
  const bool on_integers = !is_float(result.type.dtype), knows_fractions = arithmetic_ == Arithmetic::Ideal;
  switch (node.op) {
    case Op::Add: return at_corners(x(0), x(1), std::plus());
    case Op::Sub: return at_corners(x(0), x(1), std::minus());
    case Op::Mul: return wrapped(product_range(x(0), x(1)), result.type.dtype);
    case Op::Maximum: return at_corners(x(0), x(1), std::ranges::max);
    case Op::Minimum: return at_corners(x(0), x(1), std::ranges::min);
    case Op::Less: return at_corners(x(0), x(1), std::less());
    case Op::LessEqual: return at_corners(x(0), x(1), std::less_equal());
    case Op::Greater: return at_corners(x(0), x(1), std::greater());
    case Op::GreaterEqual: return at_corners(x(0), x(1), std::greater_equal());
    case Op::Neg: return negated(x(0));
    case Op::Abs: return magnitude(x(0));
    case Op::Square: return product_range(magnitude(x(0)), magnitude(x(0)));
    case Op::Sign: return on_integers || std::isfinite(x(0).low) ? Interval{-1, 1} : Interval{};
    case Op::Relu: return at_corners(x(0), {0, 0}, std::ranges::max);
    case Op::Div:
      if (on_integers) return truncated(quotient_range(x(0), x(1), true));
      return knows_fractions ? quotient_range(x(0), x(1), false) : Interval{};
    case Op::FloorDiv:
      return on_integers || knows_fractions ? floored(quotient_range(x(0), x(1), on_integers)) : Interval{};
    case Op::FloorMod: return on_integers || knows_fractions ? remainder_range(x(1), on_integers) : Interval{};
    case Op::Cast:
      if (result.type.dtype == DType::Bool) return {0, 1};
      if (!is_float(node.inputs[0]->type.dtype)) return wrapped(x(0), result.type.dtype);
      return on_integers ? truncated(x(0)) : x(0);
    case Op::Select:
    case Op::SelectV2: return x(0).low == x(0).high ? x(x(0).low != 0 ? 1 : 2) : hull(x(1), x(2));
    default: return {};
  }
}

/// The range of a result as if nothing overflowed.
Interval RangeAnalysis::transfer(const Node& node, const Value& result) {
  if (has(node.op, Trait::Elementwise)) return transfer_elementwise(node, result);
  const auto x = [&](size_t operand) { return lookup(*node.inputs[operand]); };
  const auto extent = [&](const Shape& dims) { return intersection((*this)(dims), {0, max_dim}); };
  const auto sum_of = [&](const Interval& term, const Dim& count) {
    return product_range(term, with_zero(extent({count})));
  };
  const Shape& shape = node.inputs[0]->type.shape;
  const bool on_integers = !is_float(result.type.dtype);
  const bool is_position =
      node.op == Op::ArgMax || node.op == Op::ArgMin || (node.op == Op::TopK && &result != node.output());
  if (is_position) return with_zero(extent(shape));
  switch (node.op) {
    case Op::Shape: return extent(shape);
    case Op::Range:
      if (x(2).low > 0) return {x(0).low, std::max(x(0).low, x(1).high - (on_integers ? 1 : 0))};
      return std::isfinite(x(2).low) ? hull(x(0), x(1)) : Interval{};
    // These bound every partial sum too.
    case Op::Sum: return sum_of(x(0), shape.elements() / max(result.type.shape.elements(), 1));
    case Op::Cumsum: return sum_of(x(0), shape.elements());
    case Op::BatchMatMul:
      return sum_of(product_range(x(0), x(1)), shape.end()[node.attributes[attr::adjoint_lhs] ? -2 : -1]);
    case Op::Pad: return with_zero(x(0));
    default: break;
  }
  if (!selects_elements(node.op)) return {};
  Interval all = x(input_operand(node.op));
  for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
    if (is_data_operand(node.op, operand)) all = hull(all, x(operand));
  }
  return all;
}
// NOLINTEND(misc-no-recursion)

Interval RangeAnalysis::of_constant(const Constant& constant) const {
  // Arithmetic on indices involves no weights, so they are left unread.
  const bool may_be_weights = arithmetic_ == Arithmetic::Ideal && is_float(constant.dtype()) && constant.size() > 1;
  if (may_be_weights || constant.size() > max_elements_read) return {};
  const std::vector<double> elements = constant.load().to_doubles();
  const auto is_unfit = [&](double x) { return arithmetic_ == Arithmetic::Exact ? x != std::floor(x) : std::isnan(x); };
  if (std::ranges::any_of(elements, is_unfit)) return {};
  return elements.empty() ? Interval{0, 0} : Interval{std::ranges::min(elements), std::ranges::max(elements)};
}

/// What becomes of `range` when it is stored in that type.
Interval RangeAnalysis::in_type(const Interval& range, DType dtype) const {
  const Interval whole = whole_numbers_of(dtype);
  // Rounding is monotonic, so the rounded bounds hold for the rounded values.
  if (arithmetic_ == Arithmetic::Ideal && dtype == DType::F32) {
    return {static_cast<float>(range.low), static_cast<float>(range.high)};
  }
  if (arithmetic_ == Arithmetic::Ideal && is_float(dtype)) return range;
  if (arithmetic_ == Arithmetic::Ideal && byte_width(dtype) >= 4 && whole.low < 0) return clamped(range, whole);
  // Bounds are doubles, so they count only where a double is exact.
  if (whole.holds(range) && whole_numbers_of(DType::F64).holds(range)) return range;
  return is_float(dtype) ? Interval{} : whole;
}

std::optional<Interval> range_of(const Value& value) {
  const Interval range = RangeAnalysis(RangeAnalysis::Arithmetic::Exact)(value);
  return std::isfinite(range.low) ? std::optional(range) : std::nullopt;
}

}  // namespace circlet
