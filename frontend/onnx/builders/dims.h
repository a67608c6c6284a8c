#pragma once

// Sizes and indices for lowerings that must work whether they are numbers, symbols or known only at run time.
// A "size" here is an int32 vector of one element. Arithmetic on it is folded or followed by the builder.

#include <optional>
#include <vector>

#include "ir/build/op_builders.h"

namespace circlet::from_onnx {

/// The elements of an integer operand as sizes, saturated. Symbolic ones are read off the graph's inputs or
/// `source` where possible, so that the model's own shape arithmetic dies.
std::vector<Expr> sizes_in(Expr list, Expr source = {});
/// The same for an operand that must hold one number.
Expr one_size(Expr number, Expr source = {});
/// The size of an axis of x.
Expr size_of(Expr x, int64_t axis);
std::optional<Dim> known_size(Expr size);
/// The sizes, of which there may be none, as one vector.
Expr size_list(Builder& builder, const std::vector<Expr>& sizes);
/// 0, step, 2 step... below the size `end`, as an int32 vector.
Expr count_to(Expr end, int64_t step = 1);
/// 0, 1, 2... along `axis` of x, as int32 in a shape that broadcasts against x.
Expr positions(Expr x, int64_t axis);

/// Indices into axes of x, with the negative ones counted from the end. With several axes, the last axis of `indices`
/// runs over them. An index that is out of range stays so, and is refused if it is a constant.
Expr from_start(Expr indices, Expr x, const Ints& axes);

/// What `build` returns, or an empty Expr if that needs a symbolic size that no tensor at hand has.
template <class Build>
Expr if_sizes_at_hand(const Build& build) {
  try {
    return build();
  } catch (const Unsupported&) {
    return {};
  }
}

}  // namespace circlet::from_onnx
