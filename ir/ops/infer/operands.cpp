#include <algorithm>

#include "ir/analysis/constants.h"
#include "ir/ops/infer/infer.h"

namespace circlet::infer {

const Shape& Operands::shape(size_t index, int64_t rank) const {
  require(shape(index).rank() == rank, "input {} must have rank {}, but is {}", index, rank, type(index));
  return shape(index);
}

Ints Operands::ints(size_t index) const {
  require_integer(index);
  if (std::optional<Ints> values = constant_ints(*inputs[index])) return std::move(*values);
  fail<Unsupported>("input {} must be a constant", index);
}

int64_t Operands::axis(size_t index, int64_t rank) const {
  const Ints values = ints(index);
  require(values.size() == 1, "input {} must hold one axis", index);
  return resolve_axis(values[0], rank);
}

Shape Operands::dims(size_t index) const {
  require_integer(index);
  const int64_t count = shape(index).elements().value();
  require(count <= 2 * rank_limit, "input {} has {} elements, too many for a tensor's axes", index, count);
  if (inputs[index]->constant) return ints(index);
  if (const std::optional<Shape>& symbolic = inputs[index]->symbolic) return *symbolic;
  Shape unknowns(count);
  std::ranges::generate(unknowns, Dim::unknown);
  return unknowns;
}

Shape Operands::bounds(size_t index) const {
  Shape values = dims(index);
  if (inputs[index]->constant || inputs[index]->symbolic) return values;
  for (Dim& value : values) value = value - Dim::unknown();
  return values;
}

void Operands::require_same_dtype(size_t first, size_t second) const {
  require(type(first).dtype == type(second).dtype, "its inputs have the different types {} and {}", type(first).dtype,
          type(second).dtype);
}

void Operands::require_integer(size_t index) const {
  require(is_integer(type(index).dtype), "input {} must hold integers, but is {}", index, type(index));
}

Types declared(const Operands& x) { fail("the result types of {} must be declared", x.op); }

}  // namespace circlet::infer
