#include "ir/analysis/constants.h"

#include <algorithm>

#include "ir/ops/slicing.h"

namespace circlet {
namespace {

constexpr int64_t longest_list = 2 * rank_limit;

/// Rounded down. An inexact quotient becomes a symbol, which must not be negative.
std::optional<Dim> quotient_of(const Dim& a, const Dim& b) {
  const Dim quotient = a / b;
  const bool is_sound = quotient.is_static() || quotient * b == a || (a.is_non_negative() && b.is_non_negative());
  return is_sound ? std::optional(quotient) : std::nullopt;
}

/// It has the sign of the divisor.
std::optional<Dim> remainder_of(const Dim& a, const Dim& b) {
  if (const std::optional<Dim> quotient = quotient_of(a, b)) return a - *quotient * b;
  return b.is_non_negative() ? std::optional(Dim::symbol(fmt::format("mod({},{})", a, b))) : std::nullopt;
}

/// One element of an elementwise operator.
std::optional<Dim> element_of(Op op, const std::vector<Dim>& x) {
  switch (op) {
    case Op::Add: return x[0] + x[1];
    case Op::Sub: return x[0] - x[1];
    case Op::Mul: return x[0] * x[1];
    case Op::Neg: return x[0] * -1;
    case Op::Minimum: return min(x[0], x[1]);
    case Op::Maximum: return max(x[0], x[1]);
    case Op::FloorDiv: return quotient_of(x[0], x[1]);
    case Op::FloorMod: return remainder_of(x[0], x[1]);
    case Op::Div:
      if (x[0].is_non_negative() && x[1].is_non_negative()) return x[0] / x[1];
      return std::nullopt;
    case Op::Equal:
      if (x[0] == x[1]) return 1;
      if ((x[0] - x[1] - 1).is_non_negative() || (x[1] - x[0] - 1).is_non_negative()) return 0;
      return std::nullopt;
    case Op::SelectV2: return x[0] == 0 ? x[2] : x[1];
    default: return std::nullopt;
  }
}

std::optional<Shape> elementwise(Op op, const std::vector<Shape>& lists, int64_t length) {
  Shape result;
  for (int64_t i = 0; i < length; ++i) {
    std::vector<Dim> operands;
    operands.reserve(lists.size());
    for (const Shape& list : lists) operands.push_back(list.at(list.size() == 1 ? 0 : i));
    const std::optional<Dim> element = element_of(op, operands);
    if (!element) return std::nullopt;
    result.push_back(*element);
  }
  return result;
}

std::optional<Shape> follow(const OpView& view, const std::vector<Shape>& lists, const Type& result) {
  switch (view.op) {
    case Op::Cast: return result.dtype == DType::Bool ? std::nullopt : std::optional(lists[0]);
    case Op::Reshape:
    case Op::Squeeze:
    case Op::ExpandDims: return lists[0];
    case Op::Concatenation:
    case Op::Pack: {
      Shape all;
      for (const Shape& list : lists) all = concatenated(std::move(all), list);
      return all;
    }
    case Op::Gather: {
      Ints at = lists[1].extents();
      for (const int64_t index : at) require(0 <= index && index < lists[0].rank(), "the index is out of range");
      return gathered(lists[0], at);
    }
    case Op::Slice:
    case Op::StridedSlice: {
      const std::vector<AxisRange> ranges = slice_ranges(view);
      if (ranges.size() != 1) return std::nullopt;
      Ints at = iota(0, ranges[0].count.value());
      for (int64_t& index : at) index = ranges[0].begin.value() + index * ranges[0].step;
      return gathered(lists[0], at);
    }
    case Op::ReduceProd: return lists[1].empty() ? lists[0] : Shape{lists[0].elements()};
    default:
      if (!has(view.op, Trait::Elementwise)) return std::nullopt;
      if (view.attributes[attr::activation] != Activation::None) return std::nullopt;
      return elementwise(view.op, lists, result.shape.elements().value());
  }
}

bool is_dim_list(const Type& type) {
  const bool holds_dims = type.dtype == DType::I32 || type.dtype == DType::I64 || type.dtype == DType::Bool;
  return holds_dims && !type.quantization && type.shape.rank() <= 1 && type.shape.is_static() &&
         type.shape.elements().value() <= longest_list;
}

}  // namespace

std::optional<Ints> constant_ints(const Value& value) {
  if (!value.constant || !is_integer(value.type.dtype)) return std::nullopt;
  return value.constant->load().to_ints();
}

std::optional<double> constant_scalar(const Value& value) {
  return value.constant && value.constant->size() == 1 ? uniform_value(value) : std::nullopt;
}

std::optional<double> uniform_value(const Value& value) {
  if (!value.constant || value.constant->size() == 0 || value.type.quantization) return std::nullopt;
  const Tensor tensor = value.constant->load();
  const std::span<const std::byte> bytes = tensor.bytes();
  const size_t width = byte_width(tensor.dtype());
  if (!std::ranges::equal(bytes.subspan(width), bytes.first(bytes.size() - width))) return std::nullopt;
  return Tensor::copy_of(tensor.dtype(), {}, bytes.first(width)).to_doubles()[0];
}

std::optional<Shape> known_dims(const Value& value) {
  if (value.constant && is_dim_list(value.type)) return Shape(value.constant->load().to_ints());
  return value.symbolic;
}

std::optional<Shape> symbolic_result(const OpView& view, const Type& result) {
  if (!is_dim_list(result) || !info(view.op).infer) return std::nullopt;
  if (view.op == Op::Shape) return view.inputs[0]->type.shape;
  std::vector<Shape> lists;
  for (const Value* input : view.inputs) {
    std::optional<Shape> list = input ? known_dims(*input) : std::nullopt;
    if (!list) return std::nullopt;
    lists.push_back(std::move(*list));
  }
  // Knowing nothing is always right. If the operands are invalid, that shows when the operator runs.
  std::optional<Shape> dims;
  if (try_input([&] { dims = follow(view, lists, result); }) || !dims || result.shape.elements() != dims->rank())
    return std::nullopt;
  const auto wraps = [](const Dim& dim) { return dim.is_static() && !std::in_range<int32_t>(dim.value()); };
  return result.dtype == DType::I32 && std::ranges::any_of(*dims, wraps) ? std::nullopt : dims;
}

}  // namespace circlet
