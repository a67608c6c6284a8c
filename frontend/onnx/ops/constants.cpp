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

Expr lower_range(Call& call) {
  call.ignore({"stash_type"});
  const auto operand = [&](size_t index) { return reshape(call.input(index), {}); };
  return call.builder().add(Op::Range, {operand(0), operand(1), operand(2)});
}

}  // namespace

Lowerings constant_lowerings() {
  static constexpr Lowering table[] = {
      {"Constant", lower_constant}, {"ConstantOfShape", lower_constant_of_shape},
      {"Range", lower_range},       {"Shape", lower_shape},
      {"Size", lower_size},
  };
  return table;
}

}  // namespace circlet::from_onnx
