#include "ir/ops/infer/infer.h"
#include "ir/ops/normalization.h"

namespace circlet::infer {

Types unary(const Operands& x) { return {x.type(0)}; }

Types cast(const Operands& x) { return {{x[attr::cast_type], x.shape(0)}}; }

Types arithmetic(const Operands& x) {
  x.require_same_dtype(0, 1);
  return {x.type(0).with(broadcast(x.shape(0), x.shape(1)))};
}

Types comparison(const Operands& x) { return {{DType::Bool, arithmetic(x)[0].shape}}; }

Types logical(const Operands& x) {
  require(x.type(0).dtype == DType::Bool, "its input must be bool, but is {}", x.type(0));
  return x.has(1) ? arithmetic(x) : unary(x);
}

Types select(const Operands& x) {
  require(x.type(0).dtype == DType::Bool, "its condition must be bool, but is {}", x.type(0));
  x.require_same_dtype(1, 2);
  return {x.type(1).with(broadcast(x.shape(0), broadcast(x.shape(1), x.shape(2))))};
}

Types select_alike(const Operands& x) {
  require<Unsupported>(may_equal(x.shape(0), x.shape(1)) && may_equal(x.shape(1), x.shape(2)),
                       "inputs of different shapes are not supported");
  return select(x);
}

Types reduction(const Operands& x) {
  const Shape& shape = x.shape(0);
  const Ints axes = resolve_axes(x.ints(1), shape.rank());
  return {x.type(0).with(x[attr::keep_dims] ? shape.with(axes, 1) : gathered(shape, other_axes(axes, shape.rank())))};
}

Types arg_extreme(const Operands& x) {
  const int64_t rank = x.shape(0).rank();
  const int64_t axis = x.axis(1, rank);
  require(x.shape(0)[axis] != 0, "its axis is empty");
  require(x[attr::index_type] == DType::I32 || x[attr::index_type] == DType::I64, "its result must be i32 or i64");
  return {{x[attr::index_type], gathered(x.shape(0), other_axes({axis}, rank))}};
}

Types along_axes(const Operands& x) {
  require(x.op != Op::Cumsum || x.ints(1).size() == 1, "it takes one axis");
  resolve_axes(x.ints(1), x.shape(0).rank());
  return unary(x);
}

Types along_last_axis(const Operands& x) {
  require(x.shape(0).rank() > 0, "its input is a scalar");
  return unary(x);
}

Types top_k(const Operands& x) {
  const Shape k = x.dims(1);
  require(k.size() == 1 && x.shape(0).rank() > 0, "it needs one k and an input that is not a scalar");
  const Dim spare = x.shape(0).back() - k[0];
  require(!spare.is_static() || spare.value() >= 0, "k is {}, but the input is {}", k[0], x.type(0));
  const Shape shape = x.shape(0).with({-1}, k[0]);
  return {x.type(0).with(shape), {DType::I32, shape}};
}

Types selected_boxes(const Operands& x) {
  require(may_equal(x.shape(0), {x.shape(1, 1)[0], 4}), "boxes {} do not fit scores {}", x.shape(0), x.shape(1));
  for (const size_t operand : {2, 3, 4})
    require(x.shape(operand).elements() == 1, "input {} must be one number", operand);
  return {{DType::I32, x.dims(2)}, {DType::I32}};
}

Types noise(const Operands& x) { return {{DType::F32, x.dims(0)}}; }

Types norm(const Operands& x) {
  normalization_of(x);
  for (const size_t operand : {1, 2}) {
    if (!x.has(operand)) continue;
    const Shape parameter = parameter_shape(x, operand);
    require(may_equal(broadcast(x.shape(0), parameter), x.shape(0)), "a scale or shift {} widens the input {}",
            parameter, x.shape(0));
    if (!x.type(0).quantization) x.require_same_dtype(0, operand);
  }
  return unary(x);
}

}  // namespace circlet::infer
