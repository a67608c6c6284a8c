// The operators that rearrange or repeat all the elements of a tensor.
#include "frontend/onnx/builders/dims.h"
#include "frontend/onnx/lowering.h"
#include "ir/analysis/constants.h"

namespace circlet::from_onnx {
namespace {

/// `size`, or the dimension of x along `axis` where `size` is `marker`.
Expr unless_marker(Expr size, int64_t marker, Expr x, int64_t axis) {
  const Expr own = dim_of(x, axis);
  return select(equal(size, marker), own, size);
}

Expr lower_reshape(Call& call) {
  const Expr x = call.input(0);
  const bool zero_copies = !call.flag("allowzero");
  std::vector<Expr> sizes = dims_in(call.input(1), x);
  for (int64_t axis = 0; zero_copies && axis < std::min(std::ssize(sizes), x.rank()); ++axis) {
    const std::optional<Dim> known = known_dim(sizes[axis]);
    if (known == 0) sizes[axis] = dim_of(x, axis);
    if (!known) sizes[axis] = unless_marker(sizes[axis], 0, x, axis);
  }
  const Expr list = dim_list(call.builder(), sizes);
  const std::optional<Shape> shape = known_dims(*list.value());
  const Expr y = shape ? if_dims_available([&] { return reshape(x, *shape); }) : Expr();
  return y ? y : call.builder().add(Op::Reshape, {x, list});
}

Expr lower_flatten(Call& call) {
  const Expr x = call.input(0);
  const int64_t given = call.integer("axis", 1), axis = given == x.rank() ? given : resolve_axis(given, x.rank());
  return reshape(x, {x.shape().part(0, axis).elements(), x.shape().part(axis, x.rank()).elements()});
}

Expr lower_squeeze(Call& call) {
  const Expr x = call.input(0), given = call.attribute_or_input("axes", 13, 1);
  if (given && given.shape().elements() != 0) return squeeze(x, given.ints());
  Ints axes = iota(0, x.rank());
  std::erase_if(axes, [&](int64_t axis) { return x.dim(axis).value() != 1; });
  return squeeze(x, axes);
}

Expr lower_unsqueeze(Call& call) {
  return unsqueeze(call.input(0), call.opset() < 13 ? call.get<Ints>("axes") : call.input(1).ints());
}

Expr lower_transpose(Call& call) {
  const Expr x = call.input(0);
  const Ints axes = iota(0, x.rank());
  return transpose(x, call.ints("perm", Ints(axes.rbegin(), axes.rend())));
}

/// Unlike BROADCAST_TO it broadcasts both ways: a 1 in the shape keeps the dimension of x.
Expr lower_expand(Call& call) {
  Builder& builder = call.builder();
  const Expr x = call.input(0);
  std::vector<Expr> sizes = dims_in(call.input(1), x);
  while (std::ssize(sizes) < x.rank()) sizes.insert(sizes.begin(), builder.ints({1}));
  for (int64_t axis = -x.rank(); axis < 0; ++axis) {
    Expr& size = sizes.end()[axis];
    const Dim wanted = known_dim(size).value_or(Dim::unknown()), result = broadcast(x.dim(axis), wanted);
    if (result != wanted) size = result == x.dim(axis) ? dim_of(x, axis) : unless_marker(size, 1, x, axis);
  }
  const Expr list = dim_list(builder, sizes);
  return known_dims(*list.value()) == x.shape() ? x : builder.add(Op::BroadcastTo, {x, list});
}

Expr lower_tile(Call& call) {
  const Expr x = call.input(0);
  return call.builder().add(Op::Tile, {x, dim_list(call.builder(), dims_in(call.input(1), x))});
}

Expr lower_concat(Call& call) {
  const std::vector<Expr> all = call.inputs();
  const int64_t axis = call.get<int64_t>("axis");
  std::vector<Expr> parts = all;
  std::erase_if(parts, [&](Expr part) { return part.dim(axis) == 0; });
  return parts.empty() ? all[0] : concat(parts, axis);
}

}  // namespace

Lowerings reshaping_lowerings() {
  return {
      {"Concat", lower_concat},       {"Expand", lower_expand},       {"Flatten", lower_flatten},
      {"Reshape", lower_reshape},     {"Squeeze", lower_squeeze},     {"Tile", lower_tile},
      {"Transpose", lower_transpose}, {"Unsqueeze", lower_unsqueeze},
  };
}

}  // namespace circlet::from_onnx
