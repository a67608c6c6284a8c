#pragma once

// Dimensions and indices for lowerings, whether they are static, symbolic or known only at run time.
// A dimension here is an int32 vector of one element. The builder folds arithmetic on it or tracks it symbolically.

#include <optional>
#include <vector>

#include "ir/build/op_builders.h"

namespace circlet::from_onnx {

/// The elements of an integer operand as dimensions, saturated. Symbolic ones are read from the graph's inputs or
/// `source` where possible, so that the model's own shape arithmetic becomes dead code.
std::vector<Expr> dims_in(Expr list, Expr source = {});
/// The same for an operand that must hold one number.
Expr one_dim(Expr number, Expr source = {});
/// For limits, such as a slice's bounds, which unlike dimensions may lie beyond int32: clamps shape arithmetic to that
/// range, unless it is known to stay there or within a dimension of `source`.
Expr saturated(Expr limits, Expr source = {});
/// Whether every element of an integer tensor is known to fit int32.
bool fits_int32(Expr x);
/// Whether no element is negative, provided that no sum overflows.
bool is_non_negative(Expr x);
/// The dimension of x along `axis`.
Expr dim_of(Expr x, int64_t axis);
std::optional<Dim> known_dim(Expr size);
/// The dimensions as one vector, which may be empty.
Expr dim_list(Builder& builder, const std::vector<Expr>& sizes);
/// x[..., begin:begin + length, ...], where both are dimensions and the slice lies inside x.
Expr part_of(Expr x, int64_t axis, Expr begin, Expr length);
/// The parts of x along `axis`, with the lengths in an integer vector.
std::vector<Expr> split_by_lengths(Expr x, int64_t axis, Expr lengths);

/// 0, step, 2 step... below the dimension `end`, as an int32 vector.
Expr count_to(Expr end, int64_t step = 1);
/// 0, 1, 2... along `axis` of x, as int32 in a shape that broadcasts against x.
Expr positions(Expr x, int64_t axis);

/// Indices into axes of x, with the negative ones counted from the end. With several axes, the last axis of `indices`
/// runs over them. An index that is out of range stays so, and is refused if it is a constant.
Expr from_start(Expr indices, Expr x, const Ints& axes);

/// What `build` returns, or an empty Expr if that needs a symbolic dimension that no available tensor has.
template <class Build>
Expr if_dims_available(const Build& build) {
  try {
    return build();
  } catch (const Unsupported&) {
    return {};
  }
}

}  // namespace circlet::from_onnx
