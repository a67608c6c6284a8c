#include "ir/op.h"

#include <algorithm>
#include <array>
#include <limits>

#include "ir/infer/infer.h"

namespace circlet {
namespace {

constexpr Trait operator|(Trait a, Trait b) {
  return static_cast<Trait>(static_cast<uint8_t>(a) | static_cast<uint8_t>(b));
}

constexpr auto op_rows = [] {
  using enum Trait;
  constexpr size_t many = std::numeric_limits<size_t>::max();
  return std::to_array<OpInfo>({
#define CIRCLET_OP(enumerator, name, options, least, most, inference, traits) \
  {Op::enumerator, name, options, least, most, infer::inference, traits},
#include "ir/ops.def"
#undef CIRCLET_OP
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

void check_arity(const Application& application) {
  const OpInfo& row = info(application.op);
  const size_t count = application.inputs.size();
  require(row.min_inputs <= count && count <= row.max_inputs, "{} cannot take {} inputs", row.name, count);
  if (row.op == Op::Opaque) return;
  const bool variadic = row.max_inputs == std::numeric_limits<size_t>::max();
  for (size_t i = 0; i < (variadic ? count : row.min_inputs); ++i) {
    require(application.inputs[i] != nullptr, "input {} of {} is missing", i, row.name);
  }
}

std::vector<Type> infer_types(const Application& application) {
  check_arity(application);
  const OpInfo& row = info(application.op);
  require(row.infer != nullptr, "the result types of {} must be declared", row.name);
  std::vector<Type> types = row.infer(application);
  for (const Type& type : types) check_limits(type.shape);
  return types;
}

}  // namespace circlet
