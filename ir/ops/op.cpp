#include "ir/ops/op.h"

#include <algorithm>
#include <array>

#include "ir/ops/infer/infer.h"

namespace circlet {
namespace {

constexpr Trait operator|(Trait a, Trait b) {
  return static_cast<Trait>(static_cast<uint16_t>(a) | static_cast<uint16_t>(b));
}

// The words of the column "sensitive to".
// NOLINTBEGIN(readability-identifier-naming)
constexpr Interval All;
constexpr Interval From(double low) { return {.low = low}; }
constexpr Interval Within(double low, double high) { return {low, high}; }
// NOLINTEND(readability-identifier-naming)

template <infer::Inference* inference>
std::vector<Type> on_view(const OpView& view) {
  return inference(view);
}

constexpr auto op_rows = [] {
  using enum Trait;
  using namespace operand_specs;
  return std::to_array<OpInfo>({
#define CIRCLET_OPERANDS(...) {__VA_ARGS__}
#define CIRCLET_OP(enumerator, name, options, operands, inference, rule, elements, interval, traits) \
  {Op::enumerator,                                                                                   \
   name,                                                                                             \
   options,                                                                                          \
   CIRCLET_OPERANDS operands,                                                                        \
   std::string_view(#inference) == "declared" ? nullptr : on_view<infer::inference>,                 \
   QuantizationRule::rule,                                                                           \
   ElementRule::elements,                                                                            \
   interval,                                                                                         \
   traits},
#include "ir/ops/ops.def"
#undef CIRCLET_OP
#undef CIRCLET_OPERANDS
  });
}();

}  // namespace

std::span<const OpInfo> all_ops() { return op_rows; }

const OpInfo& info(Op op) { return op_rows[static_cast<size_t>(op)]; }

bool has(Op op, Trait trait) { return (info(op).traits | trait) == info(op).traits; }

std::optional<Op> op_named(std::string_view name) {
  const auto* row = std::ranges::find(op_rows, name, &OpInfo::name);
  return row == op_rows.end() ? std::nullopt : std::optional(row->op);
}

std::string to_string(Op op) { return std::string(info(op).name); }

Op op_of(Activation activation) {
  switch (activation) {
    case Activation::Relu: return Op::Relu;
    case Activation::ReluN1To1: return Op::ReluN1To1;
    case Activation::Relu6: return Op::Relu6;
    case Activation::Tanh: return Op::Tanh;
    default: fail<Unsupported>("fused activation {} is not supported", static_cast<int>(activation));
  }
}

std::vector<Op> ops_where(const std::function<bool(const OpInfo&)>& test) {
  std::vector<Op> ops;
  for (const OpInfo& row : op_rows) {
    if (test(row)) ops.push_back(row.op);
  }
  return ops;
}

std::vector<Op> ops_with(Trait trait) {
  return ops_where([&](const OpInfo& row) { return has(row.op, trait); });
}

std::vector<Op> ops_with(OperandRole role) {
  return ops_where([&](const OpInfo& row) { return row.operands.find(role).has_value(); });
}

bool is_data_operand(Op op, size_t operand) {
  using enum OperandRole;
  switch (role_of(op, operand)) {
    case Data:
    case Weights:
    case Bias:
    case Bound:
    case Argument: return true;
    case Condition:
    case Indices:
    case Dims:
    case Axes: break;
  }
  return false;
}

size_t operand_index(Op op, OperandRole role) {
  if (const std::optional<size_t> index = info(op).operands.find(role)) return *index;
  fail<InternalError>("{} has no operand of role {}", op, static_cast<int>(role));
}

const OperandSpec* weights_spec(Op op) {
  const std::optional<size_t> index = info(op).operands.find(OperandRole::Weights);
  return index ? &info(op).operands[*index] : nullptr;
}

void check_arity(const OpView& view) {
  const OpSignature& operands = info(view.op).operands;
  const size_t count = view.inputs.size();
  require(operands.min_operands() <= count && count <= operands.max_operands(), "{} cannot take {} inputs", view.op,
          count);
  for (size_t i = 0; i < count; ++i) {
    require(view.inputs[i] || operands[i].is_optional, "input {} of {} is missing", i, view.op);
  }
}

std::vector<Type> infer_types(const OpView& view) {
  check_arity(view);
  std::vector<Type> types = info(view.op).infer ? info(view.op).infer(view) : infer::declared(view);
  for (const Type& type : types) check_limits(type.shape);
  return types;
}

}  // namespace circlet
