// The operators that make a tensor from attributes or from shapes alone.

#include "frontend/onnx/builders/dims.h"
#include "frontend/onnx/lowering.h"

namespace circlet::from_onnx {
namespace {

Expr lower_constant(Call& call) {
  for (const char* name : {"value", "sparse_value", "value_int", "value_ints", "value_float", "value_floats"}) {
    if (const Expr value = call.attribute_constant(name)) return value;
  }
  call.require_all_read();
  fail("it has no value");
}

Expr lower_constant_of_shape(Call& call) {
  Builder& builder = call.builder();
  const Expr value = call.attribute_constant("value"), sizes = dim_list(builder, dims_in(call.input(0)));
  return builder.add(Op::Fill, {sizes, value ? reshape(value, {}) : builder.scalar(0)});
}

Expr lower_shape(Call& call) {
  const Expr x = call.input(0);
  const auto bound = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank()); };
  const int64_t start = bound(call.integer("start", 0)), end = bound(call.integer("end", x.rank()));
  return cast(sizes_of(call.builder(), x.shape().part(start, std::max(start, end)), {x}), DType::I64);
}

Expr lower_size(Call& call) {
  const Expr x = call.input(0);
  if (x.shape().is_static()) return call.builder().constant(Tensor::of({}, Ints{x.shape().elements().value()}));
  return cast(reduce(Op::ReduceProd, sizes_of(call.builder(), x.shape(), {x}), {0}, false), DType::I64);
}

/// Runtimes refuse a limit that the steps lead away from, where ONNX's range is empty.
Expr reachable_limit(Expr start, Expr limit, Expr step) {
  const bool rises = step.is_constant() && step.scalar() > 0;
  if (step.is_constant() && is_non_negative(rises ? limit - start : start - limit)) return limit;
  // Choosing in int32 keeps it evident that the result fits, however a target spells the choice.
  const DType dtype =
      limit.dtype() == DType::I64 && fits_int32(start) && fits_int32(limit) ? DType::I32 : limit.dtype();
  const Expr from = cast(start, dtype), to = cast(limit, dtype);
  if (step.is_constant()) return cast(rises ? maximum(to, from) : minimum(to, from), limit.dtype());
  const Expr is_above = to > from;
  return cast(select(equal(is_above, step > 0), to, from), limit.dtype());
}

Expr lower_range(Call& call) {
  call.ignore({"stash_type"});
  const auto operand = [&](size_t index) { return reshape(call.input(index), {}); };
  const Expr start = operand(0), step = operand(2), limit = reachable_limit(start, operand(1), step);
  const bool is_symbolic = known_dim(start) && known_dim(limit) && step.is_constant() && step.scalar() != 0;
  if (!is_symbolic || (start.is_constant() && limit.is_constant()) || (fits_int32(start) && fits_int32(limit))) {
    return call.builder().add(Op::Range, {start, limit, step});
  }
  // onert counts only in int32, which holds the length even where it may not hold the bounds.
  const Expr span = step.scalar() > 0 ? limit - start : start - limit, stride = abs(step);
  const Expr count = stride.scalar() == 1 ? span : (span + (stride - 1)) / stride;
  return cast(count_to(one_dim(count)), DType::I64) * step + start;
}

}  // namespace

Lowerings constant_lowerings() {
  return {
      {"Constant", lower_constant}, {"ConstantOfShape", lower_constant_of_shape},
      {"Range", lower_range},       {"Shape", lower_shape},
      {"Size", lower_size},
  };
}

}  // namespace circlet::from_onnx
